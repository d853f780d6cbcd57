#pragma once

#include <millpond/detail/export.h>

#include <cstdint>

namespace millpond {

/// The outcome of a call. The numbers are stable.
enum class [[nodiscard]] Error : uint32_t{
    Ok = 0x00,
    /// The driver or the operating system failed a call that should have worked.
    Internal = 0x01,
    /// The call is not possible now: after a sticky CUDA error, in a forked child, during capture.
    InvalidState = 0x02,
    /// This device or allocator cannot do that.
    NotSupported = 0x10,
    /// A size, pointer, alignment, index or file is wrong.
    InvalidArgument = 0x12,
    /// There is no such allocator, driver or file.
    NotFound = 0x20,
    /// Out of memory, or a range that does not fit its buffer. Smaller requests may still succeed.
    MemoryAllocationFailed = 0x21,
};

// These three never block, touch no stream and are legal during capture.

/// The enumerator's name, as a string of static lifetime.
MILLPOND_API const char* to_string(Error error) noexcept;

/// The cause of this thread's last failure, or "". A success does not clear it. The library owns
/// the text, which lasts until the thread's next failure.
MILLPOND_API const char* last_error_message() noexcept;

/// The `CUresult` behind this thread's last failure, or 0 if the driver had no part in it.
MILLPOND_API int last_driver_error() noexcept;

}  // namespace millpond
