#pragma once

#include <millpond/device_allocator.h>
#include <millpond/device_info.h>

#include <array>
#include <atomic>
#include <optional>

#include "backend/fences.h"
#include "core/failure.h"

namespace millpond::pool {
class DevicePool;
}

namespace millpond::backend {

/// Names a device across processes.
using Uuid = std::array<uint8_t, 16>;

/// What holds for every device of a type.
struct Capabilities {
  /// Each thread has a current device, which an index of -1 names.
  bool has_current_device = false;
  /// A stream handle names a real queue of work.
  bool has_streams = false;
  /// There is a pool of host memory that is pinned for these devices.
  bool has_pinned_memory = false;
};

/// All that the runtime knows of one type of device. Each is constant-initialised and never
/// destroyed, as are the pools and the allocator that it gives out.
///
/// Thread-safe. An index may be -1 or out of range. Unless it says otherwise, a call is ordered
/// with no stream, waits for no work of the device, and is legal during capture.
class Backend {
 public:
  [[nodiscard]] const Capabilities& capabilities() const { return capabilities_; }
  /// Whether this is a forked child, in which the devices and their memory are the parent's.
  [[nodiscard]] bool is_forked() const {
    return health_ != nullptr && health_->load(std::memory_order_relaxed) == Health::kForked;
  }

  /// If it is 0, the thread's last failure says why.
  virtual DeviceIndex count() noexcept = 0;
  /// Checks the index, and resolves -1.
  virtual Result<DeviceIndex> resolve_index(DeviceIndex index) noexcept = 0;
  virtual Result<DeviceInfo> info(DeviceIndex index) noexcept = 0;
  /// `index` is resolved.
  virtual Result<Uuid> uuid(DeviceIndex /*index*/) noexcept { return Uuid{}; }

  /// Null if there is no device.
  virtual DeviceAllocator* allocator() noexcept = 0;
  /// Starts the device's pool if need be, and adds it to `StartedPools` before anyone can use it.
  virtual Result<pool::DevicePool*> start_pool(DeviceIndex index) noexcept = 0;

  // With `has_pinned_memory`.
  /// As `start_pool`, for the one pool that serves all the devices.
  virtual Result<pool::DevicePool*> start_pinned_pool() noexcept { return lacks("pinned memory"); }
  /// Gives back the pinned memory that is not in use, which may wait for the devices.
  virtual Error trim_pinned() noexcept { return lacks("pinned memory"); }

  /// With `has_streams`. Blocks until the stream's work has ended, and is refused during capture.
  virtual Error drain_stream(DeviceIndex /*index*/, StreamHandle /*stream*/) noexcept {
    return lacks("streams");
  }

  /// The code that the device's own runtime has for `error`, with which this thread's last call, on
  /// device `index`, failed. Empty if there is no such runtime.
  virtual std::optional<int> native_error(Error /*error*/, DeviceIndex /*index*/) noexcept {
    return std::nullopt;
  }

 protected:
  /// `health` is null for devices that a forked child can go on using.
  constexpr explicit Backend(Capabilities capabilities, const std::atomic<Health>* health = nullptr)
      : capabilities_(capabilities), health_(health) {}
  ~Backend() = default;

 private:
  static Error lacks(const char* feature) {
    return fail(Error::NotSupported, "this type of device has no %s", feature);
  }

  Capabilities capabilities_;
  const std::atomic<Health>* health_;
};

}  // namespace millpond::backend
