#pragma once

#include <millpond/device_allocator.h>
#include <millpond/device_info.h>

#include "pool/device/device_pool.h"

namespace millpond::cpu {

/// The CPU's pool, started at the first call and never destroyed. The index is 0 or -1.
Result<pool::DevicePool*> cpu_pool(DeviceIndex index) noexcept;

/// The same, or null if it has not been started.
pool::DevicePool* started_cpu_pool() noexcept;

/// With no queued work, streams mean nothing; each thread has a lane instead.
inline backend::StreamHandle thread_lane() {
  return static_cast<backend::StreamHandle>(const_cast<void*>(pool::this_thread()));
}

Result<DeviceInfo> cpu_info(DeviceIndex index) noexcept;

/// Never destroyed.
DeviceAllocator& cpu_allocator() noexcept;

}  // namespace millpond::cpu
