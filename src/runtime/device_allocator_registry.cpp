#include <millpond/device_allocator_registry.h>

#include "runtime/built_in.h"

namespace millpond {
namespace {

size_t slot_of(DeviceType type) { return static_cast<uint8_t>(type); }

}  // namespace

DeviceAllocatorRegistry& DeviceAllocatorRegistry::instance() {
  static constinit DeviceAllocatorRegistry registry;
  return registry;
}

void DeviceAllocatorRegistry::register_allocator(DeviceType type, DeviceAllocator* allocator) {
  if (slot_of(type) >= kNumDeviceTypes) {
    report(fail(Error::InvalidArgument, "cannot register an allocator: %d is no device type",
                static_cast<int>(type)));
  } else if (allocator != nullptr && allocator->device_type() != type) {
    report(fail(Error::InvalidArgument,
                "cannot register an allocator of device type %d for type %d",
                static_cast<int>(allocator->device_type()), static_cast<int>(type)));
  } else {
    registered_[slot_of(type)].store(allocator, std::memory_order_release);
  }
}

void DeviceAllocatorRegistry::register_allocator(DeviceAllocator* allocator) {
  if (allocator == nullptr) {
    report(fail(Error::InvalidArgument, "cannot register a null allocator without a device type"));
  } else {
    register_allocator(allocator->device_type(), allocator);
  }
}

DeviceAllocator* DeviceAllocatorRegistry::get_allocator(DeviceType type) {
  DeviceAllocator* registered = slot_of(type) < kNumDeviceTypes
                                    ? registered_[slot_of(type)].load(std::memory_order_acquire)
                                    : nullptr;
  return registered != nullptr ? registered : runtime::built_in_allocator(type);
}

void register_device_allocator(DeviceType type, DeviceAllocator* allocator) {
  DeviceAllocatorRegistry::instance().register_allocator(type, allocator);
}

void register_device_allocator(DeviceAllocator* allocator) {
  DeviceAllocatorRegistry::instance().register_allocator(allocator);
}

DeviceAllocator* get_device_allocator(DeviceType type) {
  return DeviceAllocatorRegistry::instance().get_allocator(type);
}

}  // namespace millpond
