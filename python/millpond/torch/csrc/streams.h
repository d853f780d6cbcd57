#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "block.h"

namespace millpond::torch {

/// Names PyTorch's streams for the pool, frees the blocks that are in no private pool, and tells
/// the pool of PyTorch's captures. Thread-safe.
class Streams {
 public:
  /// Makes no driver call for one of PyTorch's own streams, unless a capture is announced.
  detail::FrameworkStream name(c10::cuda::CUDAStream stream);

  /// The block's other streams are all on its own device.
  void deallocate(const Block& block);

  /// PyTorch's stream with this handle, if it has allocated; otherwise an external one.
  c10::cuda::CUDAStream stream_for(cudaStream_t handle, c10::DeviceIndex device);

  void begin_capture(c10::DeviceIndex device);
  void end_capture(c10::DeviceIndex device);

  /// Runs `body` unless PyTorch is capturing on any device. It begins no capture meanwhile.
  template <typename Body>
  void unless_capturing(Body body) {
    const std::lock_guard guard(mutex_);
    if (all_captures_ == 0) {
      body();
    }
  }

 private:
  struct Known {
    c10::cuda::CUDAStream stream;
    detail::FrameworkStream name;
    /// None is ever removed, so the list is read with no lock.
    Known* next;
  };
  struct PerDevice {
    std::atomic<Known*> first{nullptr};
    std::atomic<int> captures{0};
  };

  PerDevice& state_of(c10::DeviceIndex device) { return devices_.at(static_cast<size_t>(device)); }
  const Known* find(c10::cuda::CUDAStream stream);
  const Known& remember(c10::cuda::CUDAStream stream);
  bool declare_other_streams(const Block& block);
  bool may_belong_to_a_graph(const Block& block);

  std::mutex mutex_;
  int all_captures_ = 0;
  std::array<PerDevice, C10_COMPILE_TIME_MAX_GPUS> devices_;
};

/// True also if that cannot be told. The stream must be alive.
bool is_capturing(c10::cuda::CUDAStream stream);

/// Blocks until the device's work has ended, as cudaFree does. False during a known capture.
bool wait_for_device(c10::DeviceIndex device);

/// The library's own, whatever the program has registered.
DeviceAllocator& pool_allocator();

}  // namespace millpond::torch
