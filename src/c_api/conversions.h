#pragma once

// Between the plain values of C and those of C++.

#include <millpond/c_api.h>
#include <millpond/device.h>
#include <millpond/device_allocator.h>
#include <millpond/result.h>

#include "core/failure.h"

namespace millpond::c_api {

constexpr millpond_error_t to_c(Error error) { return static_cast<millpond_error_t>(error); }

constexpr millpond_device_t to_c(Device device) {
  return {static_cast<millpond_device_type_t>(device.type()), device.index()};
}

[[gnu::cold]] inline Error null_argument(const char* name) {
  return fail(Error::InvalidArgument, "`%s` is null", name);
}

/// Checks the type before it is narrowed, so that 256 does not pass for the CPU.
inline Result<Device> from_c(millpond_device_t device) {
  if (static_cast<uint32_t>(device.type) >= kNumDeviceTypes) {
    return fail(Error::InvalidArgument, "%d is no device type", device.type);
  }
  return Device(static_cast<DeviceType>(device.type), device.index);
}

/// Runs `call`, which takes a Device and gives an Error.
template <typename Call>
millpond_error_t with_device(millpond_device_t device, Call call) {
  const Result<Device> checked = from_c(device);
  return to_c(checked.ok() ? call(*checked) : checked.error());
}

constexpr size_t alignment_or_default(size_t alignment) {
  return alignment != 0 ? alignment : DeviceAllocator::kDefaultAlignment;
}

/// Puts the pointer that `allocate` gives in `*ptr`: null, if it fails.
template <typename Allocate>
millpond_error_t deliver(void** ptr, Allocate allocate) {
  if (ptr == nullptr) [[unlikely]] {
    return to_c(null_argument("ptr"));
  }
  const Result<void*> block = allocate();
  *ptr = *block;
  return to_c(block.error());
}

}  // namespace millpond::c_api
