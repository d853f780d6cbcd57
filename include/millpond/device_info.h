#pragma once

#include <millpond/detail/export.h>
#include <millpond/device.h>
#include <millpond/result.h>

#include <cstddef>

namespace millpond {

/// What a device is and what its pool can do. The strings belong to the library and last for ever.
struct DeviceInfo {
  const char* name = "";
  size_t total_bytes = 0;
  /// What the driver or the operating system has left, outside the pool.
  size_t free_bytes = 0;
  /// The pool runs on virtual memory, and so can move idle pages.
  bool virtual_memory = false;
  /// Why it does not, or "".
  const char* fallback_reason = "";
};

/// How many devices of this type can be used. When there are none, `last_error_message` says why.
/// The first CUDA call opens the driver. Legal during capture.
MILLPOND_API DeviceIndex device_count(DeviceType type) noexcept;

/// Starts the device's pool if need be, but takes no memory. Does not wait for the device; legal
/// during capture.
MILLPOND_API Result<DeviceInfo> device_info(Device device) noexcept;

}  // namespace millpond
