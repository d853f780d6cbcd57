#pragma once

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/util/flat_hash_map.h>

#include <array>
#include <optional>

#include "block.h"

namespace millpond::torch {

using c10::CachingDeviceAllocator::DeviceStats;

/// PyTorch's live blocks, and their statistics. The pool's own would count other libraries' blocks
/// too. Thread-safe.
class Books {
 public:
  void add(Block block);
  /// Empty if there is no such block.
  std::optional<Block> remove(void* data);
  void record_stream(void* data, c10::cuda::CUDAStream stream);

  /// The blocks of a private pool, or for null those of none.
  std::vector<Block> blocks_of(const PrivatePool* pool);

  void count_out_of_memory(c10::DeviceIndex device);
  /// Without the reserved bytes.
  DeviceStats stats(c10::DeviceIndex device);
  void reset_peaks(c10::DeviceIndex device);
  void reset_totals(c10::DeviceIndex device);

 private:
  using Stat = c10::CachingAllocator::Stat;

  void count(const Block& block, void (Stat::*change)(size_t)) MILLPOND_REQUIRES(mutex_);
  void reset(c10::DeviceIndex device, void (Stat::*how)()) MILLPOND_REQUIRES(mutex_);
  DeviceStats& stats_of(c10::DeviceIndex device) MILLPOND_REQUIRES(mutex_) {
    return stats_.at(static_cast<size_t>(device));
  }

  Mutex mutex_{LockRank::kLastMutex};
  ska::flat_hash_map<void*, Block> blocks_ MILLPOND_GUARDED_BY(mutex_);
  std::array<DeviceStats, C10_COMPILE_TIME_MAX_GPUS> stats_ MILLPOND_GUARDED_BY(mutex_);
};

}  // namespace millpond::torch
