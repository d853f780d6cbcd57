#include "snapshot.h"

#include <c10/core/AllocatorConfig.h>

#include <algorithm>

#include "tensor_memory.h"

namespace millpond::torch {
namespace {

using c10::cuda::CUDACachingAllocator::SegmentInfo;
using c10::cuda::CUDACachingAllocator::SnapshotInfo;
using detail::Stretch;

/// A block that is live, or is freed and waits for another stream.
struct ActiveBlock {
  Block block;
  bool is_live = false;
};
using ActiveBlocks = std::map<uintptr_t, ActiveBlock>;

ActiveBlocks active_blocks(const PrivatePool* pool, const std::vector<Block>& waiting) {
  ActiveBlocks blocks;
  for (const Block& block : TensorMemory::instance().books.blocks_of(pool)) {
    blocks.emplace(block.addresses().start, ActiveBlock{block, true});
  }
  for (const Block& block : waiting) {
    if (block.pool == pool) {
      blocks.emplace(block.addresses().start, ActiveBlock{block, false});
    }
  }
  return blocks;
}

void leave_free_until(SegmentInfo& segment, size_t address) {
  if (const size_t end = segment.address + segment.total_size; address > end) {
    segment.blocks.push_back({.size = address - end});
    segment.total_size += address - end;
  }
}

void append(SegmentInfo& segment, const ActiveBlock& active, size_t size) {
  const auto& [block, is_live] = active;
  // Other threads go on meanwhile, so a waiting block may since have been reused.
  if (block.addresses().start < segment.address + segment.total_size) {
    return;
  }
  leave_free_until(segment, block.addresses().start);
  const size_t requested = is_live ? block.requested : 0;
  segment.blocks.push_back({.size = size,
                            .requested_size = requested,
                            .allocated = is_live,
                            .active = true,
                            .context_when_allocated = block.context});
  segment.total_size += size;
  segment.requested_size += requested;
  segment.allocated_size += is_live ? size : 0;
  segment.active_size += size;
}

void describe_private(const PrivatePool& pool, const ActiveBlocks& active,
                      std::vector<SegmentInfo>& segments) {
  std::vector<detail::ArenaBlock> blocks;
  for (const auto& [start, each] : active) {
    blocks.push_back({each.block.data, each.block.size(), each.block.stream.stream()});
  }
  for (const detail::ArenaSegment& found : checked(describe_arena(*pool.arena, blocks))) {
    const auto origin = TensorMemory::instance().sources.origin_of(found.start);
    SegmentInfo segment{.device = pool.device,
                        .registration_counter = origin ? origin->number : 0,
                        .address = reinterpret_cast<size_t>(found.start),
                        .stream = found.stream,
                        .is_large = !found.is_small,
                        .owner_private_pool_id = pool.id,
                        .context_when_allocated = origin ? origin->context : nullptr};
    for (const detail::ArenaBlock& block : found.blocks) {
      append(segment, active.at(reinterpret_cast<uintptr_t>(block.start)), block.size);
    }
    leave_free_until(segment, segment.address + found.size);
    segments.push_back(std::move(segment));
  }
}

/// `segments` has the device's private ones, and gets the rest of `held`.
void describe_shared(c10::DeviceIndex device, detail::Stretches held, const ActiveBlocks& active,
                     std::vector<SegmentInfo>& segments) {
  std::vector<Stretch> taken;
  taken.reserve(segments.size());
  for (const SegmentInfo& segment : segments) {
    taken.push_back({segment.address, segment.address + segment.total_size});
  }
  for (const auto& [start, each] : active) {
    if (each.block.device() == device) {
      held.push_back(each.block.addresses());
    }
  }
  for (const auto [start, end] : subtract(unite(std::move(held)), unite(std::move(taken)))) {
    SegmentInfo segment{
        .device = device, .registration_counter = 0, .address = start, .is_expandable = true};
    for (auto next = active.lower_bound(start); next != active.end() && next->first < end; ++next) {
      append(segment, next->second, next->second.block.size());
      segment.is_large |= !next->second.block.is_small();
    }
    segment.is_large |= segment.blocks.empty();
    leave_free_until(segment, end);
    segments.push_back(std::move(segment));
  }
}

/// PyTorch's viewer undoes the entries from the last, and needs each mapping to lie within one
/// segment. So where private pools divide a stretch, it is shown to be replaced by its parts.
void explain_divisions(const detail::Stretches& held, const std::vector<SegmentInfo>& segments,
                       std::vector<TraceEntry>& entries) {
  const auto add = [&](TraceEntry::Action action, size_t start, size_t size) {
    TraceEntry entry(action, entries.back().device_, start, size, nullptr, {}, 0, nullptr, "N/A");
    entry.time_ = entries.back().time_;
    entries.push_back(std::move(entry));
  };
  for (const auto [start, end] : held) {
    const auto first = std::ranges::lower_bound(segments, start, {}, &SegmentInfo::address);
    const auto last = std::ranges::lower_bound(segments, end, {}, &SegmentInfo::address);
    if (std::any_of(first, last, [](const SegmentInfo& each) { return !each.is_expandable; })) {
      add(TraceEntry::SEGMENT_UNMAP, start, end - start);
      for (auto part = first; part != last; ++part) {
        add(TraceEntry::SEGMENT_MAP, part->address, part->total_size);
      }
    }
  }
}

void describe_device(c10::DeviceIndex device, c10::MempoolId_t id, std::vector<TraceEntry>* entries,
                     std::vector<SegmentInfo>& all) {
  TensorMemory& memory = TensorMemory::instance();
  const bool wants_all = id == c10::MempoolId_t{};
  const std::vector<Block> waiting = memory.waiting_blocks();
  std::vector<SegmentInfo> segments;
  memory.pools.for_each([&](const PrivatePool& pool) {
    if (pool.device == device && (wants_all || pool.id == id)) {
      describe_private(pool, active_blocks(&pool, waiting), segments);
    }
  });
  const detail::Stretches held = memory.history.read(device, entries);
  if (wants_all) {
    describe_shared(device, held, active_blocks(nullptr, waiting), segments);
  }
  std::ranges::sort(segments, {}, &SegmentInfo::address);
  if (wants_all && entries != nullptr && !entries->empty()) {
    explain_divisions(held, segments, *entries);
  }
  size_t active_bytes = 0;
  for (SegmentInfo& segment : segments) {
    active_bytes += segment.active_size;
    all.push_back(std::move(segment));
  }
  memory.history.record({TraceEntry::SNAPSHOT, device, 0, active_bytes});
}

}  // namespace

SnapshotInfo take_snapshot(c10::MempoolId_t id, bool with_history) {
  using Settings = c10::CachingAllocator::AcceleratorAllocatorConfig;
  TensorMemory& memory = TensorMemory::instance();
  SnapshotInfo snapshot{};
  snapshot.device_traces.resize(static_cast<size_t>(c10::cuda::device_count()));
  for (c10::DeviceIndex device = 0; device < c10::cuda::device_count(); ++device) {
    std::vector<TraceEntry>& entries = snapshot.device_traces[static_cast<size_t>(device)];
    if (memory.has_used(device)) {
      describe_device(device, id, with_history ? &entries : nullptr, snapshot.segments);
    }
  }
  if (with_history) {
    snapshot.external_annotations = memory.history.annotations();
  }
  snapshot.config_metadata.max_split_size = SIZE_MAX;
  snapshot.config_metadata.last_allocator_settings = Settings::last_allocator_settings();
  snapshot.config_metadata.roundup_power2_divisions = Settings::roundup_power2_divisions();
  return snapshot;
}

}  // namespace millpond::torch
