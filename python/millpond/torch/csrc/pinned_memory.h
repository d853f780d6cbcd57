#pragma once

#include <millpond/detail/order_calls.h>

#include <deque>
#include <map>

#include "books.h"
#include "streams.h"

namespace millpond::torch {

/// The memory of pinned tensors. As in PyTorch, a freed block is reused once the streams that were
/// recorded for it have passed its free. Thread-safe.
class PinnedMemory {
 public:
  struct Stats {
    c10::CachingAllocator::Stat blocks, block_bytes, segments, segment_bytes;
    /// In microseconds.
    c10::CachingAllocator::DurationStat pinning, unpinning;
  };

  explicit PinnedMemory(Streams& streams) : streams_(streams) {}

  /// Throws c10::OutOfMemoryError.
  void* allocate(size_t nbytes);
  void deallocate(void* data);
  /// False if no live block has that address.
  bool record_stream(const void* inside, c10::cuda::CUDAStream stream);

  void empty_cache();

  Stats stats();
  void reset_peaks();
  void reset_totals();

 private:
  struct PinnedBlock {
    void* data = nullptr;
    size_t size = 0;
    /// Each becomes a fence at the free, or as soon afterwards as it is not capturing.
    std::vector<c10::cuda::CUDAStream> streams;
    std::vector<detail::Fence> fences;
  };
  enum class Moment : uint8_t { kFree, kLater, kEmptying };

  void record_fences(PinnedBlock& block, Moment moment) MILLPOND_REQUIRES(mutex_);
  /// Frees the block if its uses have ended.
  bool try_release(PinnedBlock& block) MILLPOND_REQUIRES(mutex_);
  void release_finished(Moment moment);
  void note_growth(std::chrono::steady_clock::time_point began);
  void give_back(size_t nbytes);

  Streams& streams_;
  Mutex mutex_{LockRank::kTorchPinned};
  std::map<const void*, PinnedBlock> live_ MILLPOND_GUARDED_BY(mutex_);
  /// Freed blocks that have all their fences, oldest first; and those that do not.
  std::deque<PinnedBlock> fenced_ MILLPOND_GUARDED_BY(mutex_);
  std::vector<PinnedBlock> unfenced_ MILLPOND_GUARDED_BY(mutex_);
  Stats stats_ MILLPOND_GUARDED_BY(mutex_);
  /// No reset lowers it.
  size_t most_block_bytes_ MILLPOND_GUARDED_BY(mutex_) = 0;
  detail::Reserved reserved_before_ MILLPOND_GUARDED_BY(mutex_);
};

}  // namespace millpond::torch
