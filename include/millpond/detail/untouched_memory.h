#pragma once

// For the `millpond` command, which replays a GPU's traces on machines with far less memory.

#include <millpond/detail/export.h>

#include <cstddef>

namespace millpond::detail {

/// Lets the CPU's pool hand out this much, up to 512 GiB, whatever the host has. The caller must
/// touch none of it. Call it before that pool starts.
MILLPOND_API void allow_untouched_memory(size_t bytes) noexcept;

}  // namespace millpond::detail
