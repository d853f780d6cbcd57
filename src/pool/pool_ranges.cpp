// Checks the range of a copy against the block that it starts in.

#include "pool/device/device_pool.h"

namespace millpond::pool {
namespace {

Result<bool> fits(Range range, Address block_end) {
  if (range.end <= block_end) {
    return true;
  }
  return fail(Error::InvalidArgument,
              "cannot copy %zu bytes at %p: they run %zu past the end of their block", range.size(),
              to_pointer(range.start), range.end - block_end);
}

Error not_in_a_block(Range range) {
  return fail(Error::InvalidArgument, "cannot copy %zu bytes at %p: that memory is not allocated",
              range.size(), to_pointer(range.start));
}

}  // namespace

Result<bool> DevicePool::check_slot_range(Range range) {
  BlockEntry label = state_.labels.get(range.start);
  for (; label.kind() == BlockEntry::kSlab; label = state_.labels.get(range.start)) {
    const std::lock_guard guard(state_.lanes.by_id(label.cache()).lock);
    if (state_.labels.get(range.start) == label) {
      const Slab& slab = *label.slab();
      const size_t index = (range.start - slab.start) / slab.slot_size;
      if (index >= kMaxSlotsPerSlab || ((slab.all_slots() & ~slab.free_slots) >> index & 1) == 0) {
        break;
      }
      return fits(range, slab.start + (index + 1) * slab.slot_size);
    }
  }
  return not_in_a_block(range);
}

// Blocks in views and in debug mode have no labels.
Result<bool> DevicePool::check_recorded_range(Range range) {
  if (!ledger_.may_have_unlabelled(range.start)) {
    return false;
  }
  return locked([&](PoolLock&) -> Result<bool> {
    const auto after = ledger_.live().upper_bound(range.start);
    if (after == ledger_.live().begin()) {
      return false;
    }
    const auto& [start, record] = *std::prev(after);
    return range.start < start + record.size ? fits(range, start + record.size) : false;
  });
}

Result<bool> DevicePool::check_region_range(Range range, bool writes) {
  return locked([&](PoolLock&) -> Result<bool> {
    for (const DevicePool* pool = this; pool != nullptr; pool = pool->next_.load()) {
      if (const Region* region = pool->state_.regions.find(range.start)) {
        MILLPOND_TRY(pool->state_.require_awake());
        if (writes && !region->writable) {
          return fail(Error::InvalidArgument, "cannot copy to %p: that buffer is read-only",
                      to_pointer(range.start));
        }
        return fits(range, region->range.start + region->size);
      }
    }
    return false;
  });
}

Result<bool> DevicePool::check_range(Range range, bool writes) noexcept {
  const Result<bool> found = check_block_range(range);
  if (!found.ok() || *found || !state_.commons.has_more_than_blocks.load()) [[likely]] {
    return found;
  }
  if (DevicePool* tagged = tagged_pool_at(range.start)) {
    MILLPOND_TRY(tagged->state_.require_awake());
    return tagged->state_.labels.is_backed(range.start) ? tagged->check_block_range(range)
                                                        : not_in_a_block(range);
  }
  return check_region_range(range, writes);
}

Result<bool> DevicePool::check_block_range(Range range) {
  const BlockMap& labels = state_.labels;
  if (!labels.is_backed(range.start)) {
    return check_recorded_range(range);
  }
  const BlockEntry label = labels.get(range.start);
  Address cell = round_down(range.start, kCell);
  switch (label.kind()) {
    case BlockEntry::kSlab:
      return check_slot_range(range);
    case BlockEntry::kFree:
      return not_in_a_block(range);
    case BlockEntry::kLive:
    case BlockEntry::kHeld:
      return fits(range, cell + label.size());
    case BlockEntry::kNone:
      break;
  }
  // Inside a block no cell has a label. Looking forward costs in proportion to the copy, where
  // looking back for the start would cost in proportion to the block.
  do {
    cell += kCell;
  } while (cell < range.end && labels.is_backed(cell) &&
           labels.get(cell).kind() == BlockEntry::kNone);
  return fits(range, cell);
}

}  // namespace millpond::pool
