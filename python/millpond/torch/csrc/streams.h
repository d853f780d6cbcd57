#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "block.h"

namespace millpond::torch {

/// Serves the blocks that are in no private pool, by the fastest route that is safe for each
/// stream, and tells the pool of PyTorch's captures. Thread-safe.
class Streams {
 public:
  /// Fills in `data` and `stream_id`.
  Error allocate(Block& block);
  /// The block's other streams are all on its own device.
  void deallocate(const Block& block);

  /// PyTorch's stream with this handle, if it has allocated; otherwise an external one.
  c10::cuda::CUDAStream stream_for(cudaStream_t handle, c10::DeviceIndex device);

  /// Any stream of the device may join the capture, so it is announced on all of them.
  void begin_capture(c10::DeviceIndex device);
  void end_capture(c10::DeviceIndex device);

  /// Runs `body` unless a capture is announced on any device. None begins meanwhile.
  template <typename Body>
  void unless_capturing(Body body) {
    const std::lock_guard guard(mutex_);
    if (all_captures_ == 0) {
      body();
    }
  }

 private:
  struct Binding {
    c10::cuda::CUDAStream stream;
    BoundStream bound;
    /// A device's bindings are never removed, so the list is read with no lock.
    Binding* next;
  };
  struct PerDevice {
    std::atomic<Binding*> first{nullptr};
    std::atomic<int> captures{0};
  };

  PerDevice& state_of(c10::DeviceIndex device) { return devices_.at(static_cast<size_t>(device)); }
  BoundStream* find(c10::cuda::CUDAStream stream);
  BoundStream* bind(c10::cuda::CUDAStream stream);
  bool is_in_announced_capture(c10::cuda::CUDAStream stream);
  bool order_after_other_streams(const Block& block);

  std::mutex mutex_;
  int all_captures_ = 0;
  std::array<PerDevice, C10_COMPILE_TIME_MAX_GPUS> devices_;
};

/// True also if that cannot be told. The stream must be alive.
bool is_capturing(c10::cuda::CUDAStream stream);

/// The library's own, whatever the program has registered.
DeviceAllocator& pool_allocator();

}  // namespace millpond::torch
