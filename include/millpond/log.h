#pragma once

#include <millpond/detail/export.h>
#include <millpond/error.h>

namespace millpond {

/// Hears of each failure that a call could not return, such as a double free. It runs on the
/// thread that met the failure, possibly on several at once, and must neither throw nor call the
/// pool. `message` lasts only for the call.
using LogHandler = void (*)(Error error, const char* message, void* context);

/// Replaces the handler; null restores the default, which writes a line to standard error. The
/// caller owns `context` and keeps it alive while any thread may still report through it.
/// Never blocks on the device; legal during capture.
MILLPOND_API void set_log_handler(LogHandler handler, void* context = nullptr) noexcept;

}  // namespace millpond
