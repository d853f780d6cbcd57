#pragma once

#include <millpond/detail/export.h>
#include <millpond/device.h>
#include <millpond/device_allocator.h>

#include <array>
#include <atomic>

namespace millpond {

/// The allocator in force for each device type. The CPU's is built in, and so is CUDA's where a
/// device exists. Every call is thread-safe, touches no stream and is legal during capture.
class MILLPOND_API DeviceAllocatorRegistry final {
 public:
  static DeviceAllocatorRegistry& instance();

  /// Replaces the allocator for `type`; null restores the built-in one. Live buffers still free to
  /// the allocator that made them. The caller owns `allocator` and keeps it alive while it is
  /// registered or has live blocks. An unknown type, or one that is not the allocator's, goes to
  /// the log handler and changes nothing. Never blocks.
  void register_allocator(DeviceType type, DeviceAllocator* allocator);

  /// The same, for the allocator's own type.
  void register_allocator(DeviceAllocator* allocator);

  /// The allocator for `type`, borrowed, or null if there is none. Takes no lock and no heap,
  /// except that the first look-up of the built-in CUDA allocator opens the driver.
  DeviceAllocator* get_allocator(DeviceType type);

 private:
  constexpr DeviceAllocatorRegistry() = default;

  std::array<std::atomic<DeviceAllocator*>, kNumDeviceTypes> registered_{};
};

// Short forms of the calls above.
MILLPOND_API void register_device_allocator(DeviceType type, DeviceAllocator* allocator);
MILLPOND_API void register_device_allocator(DeviceAllocator* allocator);
MILLPOND_API DeviceAllocator* get_device_allocator(DeviceType type);

}  // namespace millpond
