#pragma once

#include <c10/cuda/CUDACachingAllocator.h>
#include <millpond/detail/arena_calls.h>

#include <map>
#include <memory>

#include "history.h"

namespace millpond::torch {

using c10::cuda::CUDACachingAllocator::CUDAAllocator;

/// The `MemPool`s' own allocators, and the segments that they have given. Thread-safe.
class PoolSources {
 public:
  struct Origin {
    /// NCCL registers segments in this order, which must be the same on every rank.
    int32_t number = 0;
    Context context;
  };

  explicit PoolSources(History& history) : history_(history) {}

  /// One as a source for an arena; empty for null.
  detail::ForeignSource wrap(c10::DeviceIndex device, c10::MempoolId_t pool,
                             const std::shared_ptr<CUDAAllocator>& allocator);

  /// Empty for a segment that is none of theirs.
  std::optional<Origin> origin_of(const void* segment);

  /// Throws what such an allocator threw on this thread since the last call, or that it refused.
  /// Until then it is not called again.
  static void rethrow_failure();

 private:
  void add(void* start, History::Event event);
  void remove(void* start, History::Event event);

  History& history_;
  Mutex mutex_{LockRank::kLastMutex};
  std::map<const void*, Origin> origins_ MILLPOND_GUARDED_BY(mutex_);
  int32_t count_ MILLPOND_GUARDED_BY(mutex_) = 0;
};

}  // namespace millpond::torch
