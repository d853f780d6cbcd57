#pragma once

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/util/flat_hash_map.h>

#include <array>
#include <optional>

#include "block.h"

namespace millpond::torch {

using c10::CachingDeviceAllocator::DeviceStats;

/// With totals that start at `before`.
c10::CachingAllocator::Stat to_stat(detail::Counter now, detail::Counter before);

/// PyTorch's live blocks, and their statistics. The pool's own would count other libraries' blocks
/// too. Thread-safe.
class Books {
 public:
  void add(Block&& block);
  /// Empty if there is no such block.
  std::optional<Block> remove(void* data);
  /// False if there is no such block.
  bool record_stream(void* data, c10::cuda::CUDAStream stream);

  /// Empty if there is no such block.
  std::optional<Block> find(const void* data);
  /// Looks at every block.
  std::optional<Block> find_holding(const void* inside);
  /// The blocks of a private pool, or for null those of none.
  std::vector<Block> blocks_of(const PrivatePool* pool);

  size_t peak_bytes(c10::DeviceIndex device);
  void count_event(c10::DeviceIndex device, int64_t DeviceStats::*counter);
  /// `waiting` are freed, and still active.
  DeviceStats stats(c10::DeviceIndex device, const detail::Reserved& reserved = {},
                    const std::vector<Block>& waiting = {});
  void reset_peaks(c10::DeviceIndex device);
  void reset_totals(c10::DeviceIndex device, const detail::Reserved& reserved);

 private:
  using Stat = c10::CachingAllocator::Stat;

  template <void (Stat::*kChange)(size_t)>
  void count(const Block& block) MILLPOND_REQUIRES(lock_);
  void reset(c10::DeviceIndex device, void (Stat::*how)()) MILLPOND_REQUIRES(lock_);
  DeviceStats& stats_of(c10::DeviceIndex device) MILLPOND_REQUIRES(lock_) {
    return stats_.at(static_cast<size_t>(device));
  }

  detail::SpinLock lock_{LockRank::kLastSpinLock};
  /// The table moves its entries about, so they are only places in `blocks_`.
  ska::flat_hash_map<const void*, size_t> places_ MILLPOND_GUARDED_BY(lock_);
  std::vector<Block> blocks_ MILLPOND_GUARDED_BY(lock_);
  /// It has room for every place.
  std::vector<size_t> spare_places_ MILLPOND_GUARDED_BY(lock_);
  std::array<DeviceStats, C10_COMPILE_TIME_MAX_GPUS> stats_ MILLPOND_GUARDED_BY(lock_);
  /// At the last reset of the totals.
  std::array<detail::Reserved, C10_COMPILE_TIME_MAX_GPUS> reserved_before_
      MILLPOND_GUARDED_BY(lock_);
};

}  // namespace millpond::torch
