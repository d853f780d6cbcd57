// Walks every page by its labels, and requires the other structures to tell the same story.

#include <bit>

#include "pool/device/device_pool.h"

namespace millpond::pool {
namespace {

struct Totals {
  size_t live = 0;
  size_t free = 0;
  size_t held = 0;
  size_t slots_away = 0;

  friend bool operator==(const Totals&, const Totals&) = default;
};

Error broken(const char* what, Address address) {
  return fail(Error::Internal, "the pool is broken at %p: %s", to_pointer(address), what);
}

Result<size_t> count_block(const State& state, Address address, Totals& totals) {
  const BlockEntry label = state.labels.get(address);
  switch (label.kind()) {
    case BlockEntry::kLive:
      totals.live += label.size();
      return label.size();
    case BlockEntry::kHeld:
      totals.held += label.size();
      return label.size();
    case BlockEntry::kFree: {
      const FreeBlock& block = state.lanes.by_id(label.cache()).heap[label.node()];
      totals.free += block.size();
      return block.start == address ? Result(block.size()) : broken("a stale free label", address);
    }
    case BlockEntry::kSlab: {
      const Slab& slab = *label.slab();
      if (slab.start != address || (slab.free_slots & slab.live_slots) != 0 ||
          state.labels.get(slab.range().end - kCell) != label) {
        return broken("a slab is inconsistent", address);
      }
      totals.live += static_cast<size_t>(std::popcount(slab.live_slots)) * slab.slot_size;
      totals.slots_away +=
          static_cast<size_t>(std::popcount(slab.all_slots() ^ slab.live_slots ^ slab.free_slots));
      return size_t{slab.size};
    }
    case BlockEntry::kNone:
      break;
  }
  return broken("these bytes belong to no block", address);
}

Result<Totals> walk_pages(const State& state) {
  Totals totals;
  Address next = 0;
  Address backed_to = 0;
  for (const auto& [start, page] : state.backing.pages()) {
    if (!page.in_use) {
      continue;
    }
    if (start != backed_to || state.labels.starts_segment(start)) {
      if (next != backed_to) {
        return broken("a block runs past its memory", backed_to);
      }
      next = start;
    }
    for (backed_to = start + page.size; next < backed_to;) {
      const Result<size_t> size = count_block(state, next, totals);
      MILLPOND_TRY(size.error());
      next += *size;
    }
  }
  return next == backed_to ? Result(totals) : broken("a block runs past its memory", backed_to);
}

void count_record(const Record& record, Totals& totals) {
  for (const Range part : record.parts) {
    totals.held += part.size();
  }
  totals.slots_away += record.slab != nullptr ? 1 : 0;
}

}  // namespace

Error DevicePool::validate_own() {
  Totals expected;
  for (const auto& lane : state_.lanes.all()) {
    MILLPOND_TRY(lane->heap.validate());
    MILLPOND_TRY(lane->slabs.validate());
    if (lane->role == Lane::Role::kSpare && lane->heap.bytes() + lane->strays.size() != 0) {
      return broken("a recycled lane holds memory", 0);
    }
    expected.live += lane->account.live();
    expected.free += lane->heap.bytes();
    expected.slots_away += lane->strays.size();
  }
  size_t guarded = guards_.retired_bytes();
  const auto count = [&](const Record& record) {
    count_record(record, expected);
    guarded += record.guarded.empty() ? 0 : record.guarded.front().allocation.size();
  };
  for (const auto& [address, record] : ledger_.live()) {
    expected.live -= record.size;
    count(record);
  }
  for (const auto& [address, record] : ledger_.freed()) {
    count(record);
  }

  const Result<Totals> found = walk_pages(state_);
  MILLPOND_TRY(found.error());
  if (*found != expected) {
    return broken("the labels disagree with the lanes and the ledger", 0);
  }
  size_t reserved = guarded;
  for (const auto& [start, page] : state_.backing.pages()) {
    reserved += page.created ? page.size : page.allocation.size();
  }
  for (const auto& [start, region] : state_.regions.all()) {
    for (const auto& [address, page] : region.pages) {
      reserved += page.created || (page.shared && page.mapped) ? page.size : 0;
    }
  }
  return reserved == state_.reserved.bytes() ? Error::Ok
                                             : broken("the reserved figure is wrong", 0);
}

Error DevicePool::validate() noexcept {
  return locked([&](PoolLock&) {
    size_t reserved = 0;
    for (DevicePool* pool = this; pool != nullptr; pool = pool->next_.load()) {
      MILLPOND_TRY(pool->validate_own());
      reserved += pool->state_.reserved.bytes();
    }
    if (reserved != state_.commons.reserved.bytes() || reserved > state_.commons.limit) {
      return broken("the device's reserved figure is wrong, or past the limit", 0);
    }
    return Error::Ok;
  });
}

}  // namespace millpond::pool
