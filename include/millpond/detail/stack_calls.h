#pragma once

// How an interpreter puts its own frames in a trace. All calls are thread-safe, wait for no device,
// and are legal during capture.

#include <millpond/detail/export.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace millpond::detail {

/// Stands for one place in a program, for the life of the process. 0 is none.
using FrameId = uint32_t;

/// Copies the texts. Equal arguments give the same id. Throws std::bad_alloc.
MILLPOND_API FrameId name_frame(std::string_view file, uint32_t line, std::string_view function);

/// Fills in the calling thread's frames, innermost first, and returns how many. With none, the
/// native stack is recorded. It runs inside an allocation, under any lock of the caller's, so it
/// must not wait for the interpreter. It may throw std::bad_alloc.
using FrameReader = size_t (*)(std::span<FrameId> frames);

/// The reader must stay loaded until the process ends.
MILLPOND_API void set_frame_reader(FrameReader reader) noexcept;

}  // namespace millpond::detail
