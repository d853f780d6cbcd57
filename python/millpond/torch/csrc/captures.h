#pragma once

#include <c10/core/Allocator.h>

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

#include "streams.h"

namespace millpond::torch {

/// Works out when PyTorch's captures begin and end, and keeps each announced for just that long.
/// Before one begins, PyTorch says only that allocations go to a pool, which it also changes in the
/// middle of a capture, and does not take back after one that failed. Thread-safe.
class Captures {
 public:
  explicit Captures(Streams& streams) : streams_(streams) {}

  void route_begins(c10::DeviceIndex device, c10::MempoolId_t pool,
                    const std::function<bool(cudaStream_t)>& filter);
  void route_ends(c10::DeviceIndex device, c10::MempoolId_t pool);
  /// From PyTorch 2.13, just after a capture has begun, whether or not it has a route.
  void capture_has_begun(c10::DeviceIndex device);

  /// Forgets those that ended unreported. With `is_between_captures`, the caller cannot be about
  /// to start one that it has announced.
  void forget_failed(bool is_between_captures);

  [[nodiscard]] bool any() const { return any_.load(std::memory_order_relaxed); }

  /// Never 0. It changes whenever a capture ends.
  [[nodiscard]] uint64_t era() const { return era_; }

 private:
  struct Capture {
    c10::cuda::CUDAStream stream;
    c10::MempoolId_t pool;
    std::thread::id thread = std::this_thread::get_id();
    /// Until then, a stream that is not capturing may be about to.
    bool was_seen = false;
  };
  using Position = std::vector<Capture>::iterator;

  Position find(c10::DeviceIndex device, c10::MempoolId_t pool) MILLPOND_REQUIRES(mutex_);
  Position forget(Position capture) MILLPOND_REQUIRES(mutex_);

  Streams& streams_;
  Mutex mutex_{LockRank::kTorchCaptures};
  std::vector<Capture> captures_ MILLPOND_GUARDED_BY(mutex_);
  std::atomic<bool> any_{false};
  std::atomic<uint64_t> era_{1};
};

}  // namespace millpond::torch
