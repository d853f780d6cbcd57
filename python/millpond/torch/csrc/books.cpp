#include "books.h"

#include <algorithm>

namespace millpond::torch {
namespace {

std::array<size_t, 2> columns_of(const Block& block) {
  using c10::CachingAllocator::StatType;
  return {static_cast<size_t>(StatType::AGGREGATE),
          static_cast<size_t>(block.is_small() ? StatType::SMALL_POOL : StatType::LARGE_POOL)};
}

}  // namespace

c10::CachingAllocator::Stat to_stat(detail::Counter now, detail::Counter before) {
  const size_t added = now.added - before.added;
  return {.current = static_cast<int64_t>(now.current),
          .peak = static_cast<int64_t>(now.peak),
          .allocated = static_cast<int64_t>(added),
          .freed = static_cast<int64_t>(before.current + added - now.current)};
}

template <void (Books::Stat::*kChange)(size_t)>
void Books::count(const Block& block) {
  DeviceStats& stats = stats_of(block.device());
  for (const size_t index : columns_of(block)) {
    (stats.allocation[index].*kChange)(1);
    (stats.allocated_bytes[index].*kChange)(block.size());
    (stats.requested_bytes[index].*kChange)(block.requested);
  }
}

void Books::add(Block&& block) {
  const Locked guard(lock_);
  if (spare_places_.empty()) [[unlikely]] {
    blocks_.push_back(block);
    spare_places_.reserve(blocks_.capacity());
    spare_places_.push_back(blocks_.size() - 1);
  }
  const size_t place = spare_places_.back();
  places_.emplace(block.data, place);
  spare_places_.pop_back();
  count<&Stat::increase>(block);
  blocks_[place] = std::move(block);
}

std::optional<Block> Books::remove(void* data) {
  const Locked guard(lock_);
  const auto found = places_.find(data);
  if (found == places_.end()) {
    return std::nullopt;
  }
  Block& block = blocks_[found->second];
  spare_places_.push_back(found->second);
  places_.erase(found);
  count<&Stat::decrease>(block);
  return std::move(block);
}

bool Books::record_stream(void* data, c10::cuda::CUDAStream stream) {
  const Locked guard(lock_);
  const auto found = places_.find(data);
  if (found == places_.end()) {
    return false;
  }
  Block& block = blocks_[found->second];
  std::vector<c10::cuda::CUDAStream>& others = block.other_streams;
  if (stream != block.stream && std::find(others.begin(), others.end(), stream) == others.end()) {
    others.push_back(stream);
  }
  return true;
}

std::optional<Block> Books::find(const void* data) {
  const Locked guard(lock_);
  const auto found = places_.find(data);
  return found != places_.end() ? std::optional(blocks_[found->second]) : std::nullopt;
}

std::optional<Block> Books::find_holding(const void* inside) {
  const Locked guard(lock_);
  for (const auto& [data, place] : places_) {
    if (data <= inside && inside < static_cast<const char*>(data) + blocks_[place].size()) {
      return blocks_[place];
    }
  }
  return std::nullopt;
}

std::vector<Block> Books::blocks_of(const PrivatePool* pool) {
  const Locked guard(lock_);
  std::vector<Block> found;
  for (const auto& [data, place] : places_) {
    if (blocks_[place].pool == pool) {
      found.push_back(blocks_[place]);
    }
  }
  return found;
}

size_t Books::peak_bytes(c10::DeviceIndex device) {
  const Locked guard(lock_);
  return static_cast<size_t>(stats_of(device).allocated_bytes.front().peak);
}

void Books::count_event(c10::DeviceIndex device, int64_t DeviceStats::*counter) {
  const Locked guard(lock_);
  ++(stats_of(device).*counter);
}

DeviceStats Books::stats(c10::DeviceIndex device, const detail::Reserved& reserved,
                         const std::vector<Block>& waiting) {
  const Locked guard(lock_);
  DeviceStats stats = stats_of(device);
  stats.active = stats.allocation;
  stats.active_bytes = stats.allocated_bytes;
  const auto keep_active = [](Stat& stat, size_t amount) {
    stat.current += static_cast<int64_t>(amount);
    stat.freed = std::max<int64_t>(stat.freed - static_cast<int64_t>(amount), 0);
    stat.peak = std::max(stat.peak, stat.current);
  };
  for (const Block& block : waiting) {
    for (const size_t index : columns_of(block)) {
      keep_active(stats.active[index], block.device() == device ? 1 : 0);
      keep_active(stats.active_bytes[index], block.device() == device ? block.size() : 0);
    }
  }
  const detail::Reserved& before = reserved_before_.at(static_cast<size_t>(device));
  stats.reserved_bytes.front() = to_stat(reserved.bytes, before.bytes);
  stats.segment.front() = to_stat(reserved.pieces, before.pieces);
  stats.num_device_alloc = stats.segment.front().allocated;
  stats.num_device_free = stats.segment.front().freed;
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
  const Locked guard(lock_);
  reset(device, &Stat::reset_peak);
}

void Books::reset_totals(c10::DeviceIndex device, const detail::Reserved& reserved) {
  const Locked guard(lock_);
  reset(device, &Stat::reset_accumulated);
  DeviceStats& stats = stats_of(device);
  stats.num_ooms = stats.num_alloc_retries = stats.num_sync_all_streams = 0;
  reserved_before_.at(static_cast<size_t>(device)) = reserved;
}

}  // namespace millpond::torch
