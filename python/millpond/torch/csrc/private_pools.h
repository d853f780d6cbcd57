#pragma once

#include <c10/cuda/CUDACachingAllocator.h>

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "external_streams.h"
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
  ExternalStreams external_streams;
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
  /// The same, but `data` is null unless a hole has room. False if no route takes the block.
  bool reuse(Block& block);
  /// As `ExternalStreams::follow_to_free`.
  bool follow_to_free(const Block& block);
  void deallocate(const Block& block);
  /// Takes the place that `block` had. Throws if that is not free.
  void allocate_again(const Block& block);

  /// Hands their own allocators the empty segments of pools with no user; false if there were none.
  /// `only` is one pool, or (0, 0) for all. Such an allocator may unmap memory without waiting
  /// for the kernels that use it, so this waits for the device, and does nothing during a capture.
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
  /// Fills in `pool`, and `data` if a hole has room. Empty if no route takes the block.
  std::optional<Segments::Kind> take_hole(Block& block);
  void forget_if_empty(PrivatePool& pool);
  bool return_to_source(PrivatePool& pool, std::unique_lock<std::mutex>& lock);
  void shed_if_unused(PrivatePool& pool, std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::map<std::pair<c10::DeviceIndex, c10::MempoolId_t>, PrivatePool> pools_;
  /// The innermost scope is last.
  std::vector<Route> routes_;
  std::atomic<bool> has_routes_{false};
};

}  // namespace millpond::torch
