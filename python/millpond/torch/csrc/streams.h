#pragma once

#include <array>
#include <atomic>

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

  void begin_capture();
  void end_capture();

  /// Runs `body` unless PyTorch is capturing on any device. It begins no capture meanwhile.
  template <typename Body>
  void unless_capturing(Body body) MILLPOND_UNANALYSED {
    const Locked guard(mutex_);
    if (captures_ == 0) {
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

  std::atomic<Known*>& first_of(c10::DeviceIndex device) {
    return known_.at(static_cast<size_t>(device));
  }
  const Known* find(c10::cuda::CUDAStream stream);
  const Known& remember(c10::cuda::CUDAStream stream);
  bool declare_other_streams(const Block& block);
  bool is_another_library_capturing(c10::DeviceIndex device);
  bool may_belong_to_a_graph(const Block& block);

  /// Held to add a known stream, and to keep a capture from beginning.
  Mutex mutex_{LockRank::kTorchStreams};
  /// Written under the mutex.
  std::atomic<int> captures_{0};
  std::array<std::atomic<Known*>, C10_COMPILE_TIME_MAX_GPUS> known_{};
};

/// True also if that cannot be told. The stream must be alive.
bool is_capturing(c10::cuda::CUDAStream stream);

/// Blocks until the device's work has ended, as cudaFree does. False during a known capture.
bool wait_for_device(c10::DeviceIndex device);

/// The library's own, whatever the program has registered.
DeviceAllocator& pool_allocator();

}  // namespace millpond::torch
