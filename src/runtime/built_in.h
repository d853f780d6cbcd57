#pragma once

// What the public calls need of a device of any type.

#include <millpond/device_allocator.h>
#include <millpond/device_info.h>

#include "backends/pools.h"

namespace millpond::runtime {

/// Null if the type is unknown or has no device.
DeviceAllocator* built_in_allocator(DeviceType type) noexcept;

/// Checks the device, and starts its pool if need be.
inline Result<pool::DevicePool*> built_in_pool(Device device) noexcept {
  return backends::pool_of(device);
}

template <typename Call>
auto with_pool(Device device, Call call) -> decltype(call(std::declval<pool::DevicePool&>())) {
  const Result<pool::DevicePool*> pool = built_in_pool(device);
  MILLPOND_TRY(pool.error());
  return call(**pool);
}

/// Checks the device, and resolves an index of -1, without starting its pool.
Result<Device> resolve_device(Device device) noexcept;

using backend::Uuid;
/// All zero for the CPU.
Result<Uuid> uuid_of(Device resolved) noexcept;
Result<Device> device_with_uuid(DeviceType type, const Uuid& uuid) noexcept;

/// The calling thread's current device of this type; 0 where there is no such notion.
Result<DeviceIndex> current_index(DeviceType type) noexcept;

/// Blocks until the work on a stream has ended; does nothing for a device with no streams.
Error drain_stream(Device device, Stream stream) noexcept;

/// Trims the pinned host memory that serves this type of device, if there is any.
Error trim_pinned(DeviceType type) noexcept;

}  // namespace millpond::runtime
