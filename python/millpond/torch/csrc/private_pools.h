#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "external_streams.h"
#include "pool_source.h"

namespace millpond::torch {

/// The memory of graphs that share a pool, or of a `MemPool`. Only `PrivatePools` writes one, and
/// the first four members never change.
struct PrivatePool {
  c10::DeviceIndex device = 0;
  c10::MempoolId_t id;
  std::shared_ptr<detail::PrivateArena> arena;
  bool has_own_allocator = false;
  /// Other allocations may take its free memory when the device has none.
  bool lends = false;
  /// Graphs and scopes. While there is one, no memory leaves.
  int users = 0;
  /// Threads that are in the arena with the lock free.
  int visitors = 0;
  size_t blocks = 0;
  ExternalStreams external_streams;
};

/// All private pools, and which allocations go to each. Thread-safe. A pool lasts while it has a
/// user, a block, or memory of its own allocator.
class PrivatePools {
 public:
  using Filter = std::function<bool(cudaStream_t)>;

  explicit PrivatePools(PoolSources& sources) : sources_(sources) {}

  void retain(c10::DeviceIndex device, c10::MempoolId_t id,
              const std::shared_ptr<CUDAAllocator>& source);
  void release(c10::DeviceIndex device, c10::MempoolId_t id);
  int users(c10::DeviceIndex device, c10::MempoolId_t id);
  void set_lends(c10::DeviceIndex device, c10::MempoolId_t id, bool lends);
  void stop_splitting(c10::DeviceIndex device, c10::MempoolId_t id);

  /// Retains the pool, and sends it the allocations whose stream passes `filter`.
  void begin_route(c10::DeviceIndex device, c10::MempoolId_t id, Filter filter);
  void end_route(c10::DeviceIndex device, c10::MempoolId_t id);
  [[nodiscard]] bool has_routes() const { return has_routes_.load(std::memory_order_relaxed); }

  /// Fills in `data` and `pool`, unless no route takes the block.
  Error allocate(Block& block);
  /// The same, but `data` is null unless its stream has room in the pool. False if no route takes
  /// it.
  bool reuse(Block& block);
  /// The same, from any pool that lends. False if none has room.
  bool borrow(Block& block);
  /// As `ExternalStreams::follow_to_free`.
  bool follow_to_free(const Block& block);
  void deallocate(const Block& block);
  /// Allocates the checkpoint's `count` blocks where they were. Throws if that is not free.
  void rewind(PrivatePool& pool, const detail::ArenaCheckpoint& checkpoint, size_t count);

  /// Hands their own allocators the empty segments of pools with no user; false if there were none.
  /// `only` is one pool, or (0, 0) for all. Such an allocator may unmap memory without waiting
  /// for the kernels that use it, so this waits for the device, and does nothing during a capture.
  bool return_borrowed_segments(c10::MempoolId_t only);

  /// Throws if there is no such pool.
  PrivatePool& find(c10::DeviceIndex device, c10::MempoolId_t id);
  void for_each(const std::function<void(const PrivatePool&)>& visit);

 private:
  using Pools = std::map<std::pair<c10::DeviceIndex, c10::MempoolId_t>, PrivatePool>;
  /// A pool that has ended. It is dropped with the lock free, as its allocator's end may run
  /// Python.
  using Ended = Pools::node_type;

  struct Route {
    PrivatePool* pool;
    Filter filter;
  };

  PrivatePool& find_locked(c10::DeviceIndex device, c10::MempoolId_t id) MILLPOND_REQUIRES(mutex_);
  void reuse_from(PrivatePool& pool, Block& block) MILLPOND_REQUIRES(mutex_);
  bool try_reuse(Block& block) MILLPOND_REQUIRES(mutex_);
  [[nodiscard]] Ended release_if_unused(PrivatePool& pool) MILLPOND_REQUIRES(mutex_);
  bool return_to_source(const Pools::key_type& key);

  PoolSources& sources_;
  Mutex mutex_{LockRank::kTorchPools};
  Pools pools_ MILLPOND_GUARDED_BY(mutex_);
  /// The innermost scope is last.
  std::vector<Route> routes_ MILLPOND_GUARDED_BY(mutex_);
  std::atomic<bool> has_routes_{false};
};

}  // namespace millpond::torch
