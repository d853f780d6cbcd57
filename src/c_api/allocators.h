#pragma once

#include <array>
#include <atomic>

#include "c_api/conversions.h"

namespace millpond::c_api {

namespace detail {
/// The allocators are constant-initialised, so their addresses may be shared with no ordering.
extern constinit std::array<std::atomic<DeviceAllocator*>, kNumDeviceTypes> found_allocators;
[[gnu::cold]] DeviceAllocator* find_allocator(millpond_device_type_t type) noexcept;
}  // namespace detail

/// Runs `call`, which gives an Error or a Result, on the type's built-in allocator.
template <typename Call>
auto with_allocator(millpond_device_type_t type, Call call)
    -> decltype(call(std::declval<DeviceAllocator&>())) {
  const auto slot = static_cast<uint32_t>(type);
  DeviceAllocator* allocator = slot < kNumDeviceTypes
                                   ? detail::found_allocators[slot].load(std::memory_order_relaxed)
                                   : nullptr;
  if (allocator == nullptr) [[unlikely]] {
    allocator = detail::find_allocator(type);
    if (allocator == nullptr) {
      return last_error();
    }
  }
  return call(*allocator);
}

}  // namespace millpond::c_api
