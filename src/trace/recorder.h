#pragma once

#include <millpond/error.h>

#include <atomic>

#include "trace/event.h"

namespace millpond::trace {

namespace detail {
[[gnu::visibility("hidden")]] extern std::atomic<bool> is_on;
}

inline bool is_on() noexcept { return detail::is_on.load(std::memory_order_relaxed); }

/// Fills in the time and the stack. An allocation is recorded after it is made and a free before,
/// so that two uses of one address are in order. No lock of a pool may be held.
void record(Event event) noexcept;

/// Writes out what has been recorded, for a caller that may be about to crash.
void flush() noexcept;

/// Starts what MILLPOND_TRACE and MILLPOND_STACKS ask for, once in each process.
Error start_from_environment() noexcept;

}  // namespace millpond::trace
