#pragma once

#include <millpond/device.h>
#include <millpond/error.h>

namespace millpond {

/// Checks every invariant of the device's built-in pool; `last_error_message` names a broken one.
/// No other thread may be in the pool. Makes no driver call.
Error validate_pool(Device device) noexcept;

}  // namespace millpond
