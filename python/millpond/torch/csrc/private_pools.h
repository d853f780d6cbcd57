#pragma once

#include <c10/cuda/CUDACachingAllocator.h>

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "segments.h"
#include "streams.h"

namespace millpond::torch {

using c10::cuda::CUDACachingAllocator::CUDAAllocator;

/// The memory of graphs that share a pool, or of a `MemPool`. PyTorch also allocates in a graph's
/// pool outside capture, and rewinds it to checkpoints, which a `GraphArena` does not allow.
struct PrivatePool {
  c10::DeviceIndex device = 0;
  c10::MempoolId_t id;
  /// Graphs and scopes. While there is one, no segment leaves.
  int users = 0;
  /// Where segments come from, if not from Millpond.
  std::shared_ptr<CUDAAllocator> source;
  Segments segments;
};

/// All private pools, and which allocations go to each. Thread-safe. A pool lasts while it has a
/// user or a block.
class PrivatePools {
 public:
  using Filter = std::function<bool(cudaStream_t)>;

  void retain(c10::DeviceIndex device, c10::MempoolId_t id, std::shared_ptr<CUDAAllocator> source);
  void release(c10::DeviceIndex device, c10::MempoolId_t id);
  int users(c10::DeviceIndex device, c10::MempoolId_t id);

  /// Retains the pool, and sends it the allocations whose stream passes `filter`.
  void begin_route(c10::DeviceIndex device, c10::MempoolId_t id, Filter filter);
  void end_route(c10::DeviceIndex device, c10::MempoolId_t id);
  [[nodiscard]] bool has_routes() const { return has_routes_.load(std::memory_order_relaxed); }

  /// Fills in `data` and `pool`, unless no route takes the block.
  Error allocate(Block& block);
  void deallocate(const Block& block);
  /// Takes the place that `block` had. Throws if that is not free.
  void allocate_again(const Block& block);

  /// Hands their own allocators the empty segments of pools with no user; false if there were none.
  /// `only` is one pool, or (0, 0) for all. Not during a capture. No tensor's free does this, as
  /// such an allocator may unmap memory without waiting for the kernels that use it.
  bool return_borrowed_segments(c10::MempoolId_t only);

  /// Throws if there is no such pool.
  PrivatePool& find(c10::DeviceIndex device, c10::MempoolId_t id);
  void for_each(const std::function<void(const PrivatePool&)>& visit);

 private:
  struct Route {
    PrivatePool* pool;
    Filter filter;
  };

  PrivatePool& find_locked(c10::DeviceIndex device, c10::MempoolId_t id);
  bool shed(PrivatePool& pool, std::unique_lock<std::mutex>& lock);
  void shed_if_unused(PrivatePool& pool, std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::map<std::pair<c10::DeviceIndex, c10::MempoolId_t>, PrivatePool> pools_;
  /// The innermost scope is last.
  std::vector<Route> routes_;
  std::atomic<bool> has_routes_{false};
};

}  // namespace millpond::torch
