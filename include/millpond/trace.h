#pragma once

// Records what the built-in pools are asked for, as a trace that the `millpond` command reads.
// MILLPOND_TRACE=path records a whole program. All calls are thread-safe, wait for no device, and
// are legal during capture.

#include <millpond/detail/export.h>
#include <millpond/error.h>

namespace millpond {

/// Replaces the file, in whose path "%p" stands for the process id, and records each later
/// allocation and its free until `stop_trace` or the exit. A crash loses at most the last 50 ms.
/// `Error::InvalidState` if this process is recording already, or another is to that file.
MILLPOND_API Error start_trace(const char* path) noexcept;

/// The same, with the call stack of each request, so that `millpond report` can name source lines.
/// Each allocation then takes microseconds. MILLPOND_STACKS=1 does this for MILLPOND_TRACE.
MILLPOND_API Error start_trace_with_stacks(const char* path) noexcept;

/// Blocks until the file is complete. Fails if any of it could not be written, and with
/// `Error::InvalidState` if nothing was being recorded.
MILLPOND_API Error stop_trace() noexcept;

}  // namespace millpond
