#include "pool/ledger.h"

#include <algorithm>

namespace millpond::pool {
namespace {

FencePoint now_on(Lane& lane, size_t size) {
  const std::lock_guard guard(lane.lock);
  lane.unfenced_bytes += size;
  return {&lane, lane.timeline.stamp()};
}

}  // namespace

Ledger::Live::node_type Ledger::blank() {
  Live holder;
  return holder.extract(holder.try_emplace(0).first);
}

void Ledger::add(Address address, Live::node_type entry) {
  if (const Record& record = entry.mapped(); record.view != nullptr || !record.guarded.empty()) {
    lowest_unlabelled_ = std::min(lowest_unlabelled_.load(), address);
    unlabelled_end_ = std::max(unlabelled_end_.load(), address + record.size);
  }
  entry.key() = address;
  live_.insert(std::move(entry));
}

Record* Ledger::track(Address address) {
  if (const auto known = live_.find(address); known != live_.end()) {
    return &known->second;
  }
  const BlockEntry label = state_.labels.find(address);
  if (label.kind() != BlockEntry::kSlab &&
      (label.kind() != BlockEntry::kLive || address % kCell != 0)) {
    return nullptr;
  }
  Live::node_type entry = blank();
  Record& record = entry.mapped();
  record.payer = &state_.lanes.by_id(label.cache());
  const std::lock_guard guard(record.payer->lock);
  // With the pool's mutex held, a live block's label changes only if the block is freed.
  if (state_.labels.get(address) != label) {
    return nullptr;
  }
  if (label.kind() == BlockEntry::kLive) {
    record.size = label.size();
    record.parts = {{address, address + label.size()}};
    state_.labels.set(address, BlockEntry::held(label.size()));
  } else {
    record.slab = label.slab();
    record.slot = record.slab->live_slot_at(address);
    if (record.slot == 0) {
      return nullptr;
    }
    record.size = record.slab->slot_size;
    record.slab->live_slots ^= record.slot;
  }
  add(address, std::move(entry));
  return &record;
}

void Ledger::make_room(Record& record) {
  record.hold.prune();
  record.hold.reserve_for({});
  if (record.view != nullptr) {
    record.view->hold.prune();
    record.view->hold.reserve_for(record.hold);
  }
}

void Ledger::put_parts(const Record& record, Lane& lane) {
  const std::lock_guard guard(lane.lock);
  lane.heap.reserve(record.parts.size());
  for (const Range part : record.parts) {
    if (lane.role == Lane::Role::kShared) {
      lane.put_idle(part);
    } else {
      lane.put(part);
    }
  }
}

void Ledger::close(Live::iterator entry, bool placed) {
  Record& record = entry->second;
  if (record.view != nullptr) {
    record.view->hold.add(record.hold);
    if (record.has_living_home()) {
      record.view->hold.add(record.home);
    }
    --record.view->live_blocks;
    record.view = nullptr;
    state_.backing.virtual_pages()->discard({entry->first, entry->first + record.size});
  }
  {
    const std::lock_guard guard(record.payer->lock);
    record.payer->account.refund(record.size);
  }
  if (placed) {
    live_.erase(entry);
  } else {
    freed_.insert(live_.extract(entry));
  }
}

void Ledger::free_on(Address address, Lane& lane) {
  const auto entry = live_.find(address);
  Record& record = entry->second;
  make_room(record);
  if (record.home != nullptr && record.home->needs_fence) {
    record.hold.add(now_on(state_.lanes.quarantine(), record.size));
  }
  record.hold.add(now_on(lane, record.size));
  const bool direct = !record.parts.empty() && record.hold.points().size() == 1 &&
                      !record.hold.waits_for_graphs() && !record.has_living_home();
  if (direct) {
    put_parts(record, lane);
  }
  close(entry, direct);
}

void Ledger::free_in_capture(Address address, const CaptureSite& site) {
  const auto entry = live_.find(address);
  Record& record = entry->second;
  make_room(record);
  const bool direct = !record.parts.empty() && record.home == site.arena && record.hold.empty();
  if (direct) {
    put_parts(record, *site.lane);
  }
  // Real work from before the capture may be using an older block, and no event can be recorded
  // behind that work now.
  if (record.capture != site.capture) {
    record.hold.add(now_on(state_.lanes.quarantine(), record.size));
    site.arena->needs_fence |= direct;
  }
  record.hold.add(site.arena);
  close(entry, direct);
}

void Ledger::return_slot(Slab& slab, uint64_t slot) {
  Lane* owner = &state_.lanes.by_id(state_.labels.get(slab.start).cache());
  // A lane is recycled with its full slabs still in its name.
  if (owner->role == Lane::Role::kSpare || owner->role == Lane::Role::kGraph) {
    Lane& shared = state_.lanes.shared();
    const std::scoped_lock both(owner->lock, shared.lock);
    shared.adopt(slab, *owner);
    owner = &shared;
  }
  const std::lock_guard guard(owner->lock);
  owner->heap.reserve();
  owner->slabs.put_slot(slab, slot, 0, owner->timeline.completed());
}

// No use is ever declared on a framework's lane, so a point there is the free itself.
bool Ledger::return_to_framework(const Record& record) {
  const std::vector<FencePoint>& points = record.hold.points();
  if (points.size() != 1 || !points.front().lane->of_framework || record.awaited ||
      record.hold.waits_for_graphs() || record.has_living_home()) {
    return false;
  }
  const auto [lane, epoch] = points.front();
  const std::lock_guard guard(lane->lock);
  lane->heap.reserve(record.parts.size() + 1);
  if (record.slab != nullptr) {
    if (!state_.labels.get(record.slab->start).is(BlockEntry::kSlab, lane->id)) {
      return false;
    }
    lane->slabs.put_slot(*record.slab, record.slot, epoch, lane->timeline.completed());
  }
  for (const Range part : record.parts) {
    lane->put_pending(part, epoch);
  }
  return true;
}

void Ledger::settle() {
  for (auto entry = freed_.begin(); entry != freed_.end();) {
    Record& record = entry->second;
    record.hold.prune();
    if (return_to_framework(record)) {
      entry = freed_.erase(entry);
      continue;
    }
    if (!record.hold.points().empty() || record.hold.waits_for_graphs(record.home.get()) ||
        (record.has_living_home() && record.parts.empty())) {
      ++entry;
      continue;
    }
    if (record.slab != nullptr) {
      return_slot(*record.slab, record.slot);
    } else if (!record.guarded.empty()) {
      guards_.retire(record.guarded);
    } else {
      put_parts(record, record.has_living_home() ? *record.home->parked : state_.lanes.shared());
    }
    entry = freed_.erase(entry);
  }
  crowd_ = std::max(kMinCrowd, 2 * freed_.size());
}

void Ledger::set_aside(Lane& lane, Epoch epoch, size_t wanted) {
  std::vector<std::pair<FreeList::Index, Range>> taken;
  lane.heap.for_each(0, [&](FreeList::Index index) {
    const FreeBlock& block = lane.heap[index];
    if (!block.dirty(lane.timeline.completed()).empty() && block.epoch <= epoch) {
      taken.emplace_back(index, block);
    }
  });
  if (taken.empty()) {
    return;
  }
  if (const auto [index, last] = taken.back(); last.size() >= wanted) {
    taken.assign(1, {index, {last.end - wanted, last.end}});
  }
  Live::node_type entry = blank();
  Record& record = entry.mapped();
  record.parts.reserve(taken.size());
  record.hold.add({&lane, epoch});
  record.awaited = true;
  for (const auto& [index, range] : taken) {
    lane.heap.cut(index, range);
    state_.labels.set(range.start, BlockEntry::held(range.size()));
    record.parts.push_back(range);
    record.size += range.size();
  }
  freed_.insert(std::move(entry));
}

void Ledger::hand_over(Freed::iterator entry, Lane& lane) {
  put_parts(entry->second, lane);
  freed_.erase(entry);
}

}  // namespace millpond::pool
