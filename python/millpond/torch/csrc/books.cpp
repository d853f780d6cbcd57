#include "books.h"

#include <algorithm>

namespace millpond::torch {

void Books::count(const Block& block, void (Stat::*change)(size_t)) {
  using c10::CachingAllocator::StatType;
  DeviceStats& stats = stats_of(block.device());
  for (const StatType type :
       {StatType::AGGREGATE, block.is_small() ? StatType::SMALL_POOL : StatType::LARGE_POOL}) {
    const auto index = static_cast<size_t>(type);
    (stats.allocation[index].*change)(1);
    (stats.allocated_bytes[index].*change)(block.size());
    (stats.requested_bytes[index].*change)(block.requested);
  }
}

void Books::add(Block block) {
  void* data = block.data;
  const Locked guard(mutex_);
  count(blocks_.emplace(data, std::move(block)).first->second, &Stat::increase);
}

std::optional<Block> Books::remove(void* data) {
  const Locked guard(mutex_);
  const auto found = blocks_.find(data);
  if (found == blocks_.end()) {
    return std::nullopt;
  }
  std::optional<Block> block = std::move(found->second);
  blocks_.erase(found);
  count(*block, &Stat::decrease);
  return block;
}

void Books::record_stream(void* data, c10::cuda::CUDAStream stream) {
  const Locked guard(mutex_);
  const auto found = blocks_.find(data);
  TORCH_CHECK(found != blocks_.end(), "record_stream: the tensor's memory has been freed");
  std::vector<c10::cuda::CUDAStream>& others = found->second.other_streams;
  if (stream != found->second.stream &&
      std::find(others.begin(), others.end(), stream) == others.end()) {
    others.push_back(stream);
  }
}

std::vector<Block> Books::blocks_of(const PrivatePool* pool) {
  const Locked guard(mutex_);
  std::vector<Block> found;
  for (const auto& [data, block] : blocks_) {
    if (block.pool == pool) {
      found.push_back(block);
    }
  }
  return found;
}

void Books::count_out_of_memory(c10::DeviceIndex device) {
  const Locked guard(mutex_);
  ++stats_of(device).num_ooms;
}

DeviceStats Books::stats(c10::DeviceIndex device) {
  const Locked guard(mutex_);
  DeviceStats stats = stats_of(device);
  stats.active = stats.allocation;
  stats.active_bytes = stats.allocated_bytes;
  stats.max_split_size = -1;
  return stats;
}

void Books::reset(c10::DeviceIndex device, void (Stat::*how)()) {
  DeviceStats& stats = stats_of(device);
  for (auto* group : {&stats.allocation, &stats.allocated_bytes, &stats.requested_bytes}) {
    for (Stat& stat : *group) {
      (stat.*how)();
    }
  }
}

void Books::reset_peaks(c10::DeviceIndex device) {
  const Locked guard(mutex_);
  reset(device, &Stat::reset_peak);
}

void Books::reset_totals(c10::DeviceIndex device) {
  const Locked guard(mutex_);
  reset(device, &Stat::reset_accumulated);
  stats_of(device).num_ooms = 0;
}

}  // namespace millpond::torch
