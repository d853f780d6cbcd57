#include "c_api/allocators.h"

#include "runtime/built_in.h"

namespace millpond::c_api {

constinit std::array<std::atomic<DeviceAllocator*>, kNumDeviceTypes> detail::found_allocators{};

DeviceAllocator* detail::find_allocator(millpond_device_type_t type) noexcept {
  const Result<Device> device = from_c({type, 0});
  if (!device.ok()) {
    return nullptr;
  }
  DeviceAllocator* allocator = runtime::built_in_allocator(device->type());
  found_allocators[static_cast<size_t>(type)].store(allocator, std::memory_order_relaxed);
  return allocator;
}

}  // namespace millpond::c_api
