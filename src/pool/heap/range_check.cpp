#include "pool/heap/range_check.h"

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

Result<bool> RangeCheck::check_slot(Range range) const {
  for (BlockEntry entry; (entry = map_.get(range.start)).kind() == BlockEntry::kSlab;) {
    const Locked guard(caches_.by_id(entry.cache()));
    if (map_.get(range.start) == entry) {
      const Slab& slab = *entry.slab();
      const size_t index = (range.start - slab.start) / slab.slot_size;
      if (index >= kMaxSlotsPerSlab || ((slab.all_slots() & ~slab.free_slots) >> index & 1) == 0) {
        break;
      }
      return fits(range, slab.start + (index + 1) * slab.slot_size);
    }
  }
  return not_in_a_block(range);
}

Result<bool> RangeCheck::check_at_home(Range range) const {
  if (!map_.is_backed(range.start)) {
    // Beside a plain segment there may be anyone's memory.
    return home_.is_virtual() ? Result<bool>(not_in_a_block(range)) : false;
  }
  const BlockEntry entry = map_.get(range.start);
  Address cell = round_down(range.start, kCell);
  switch (entry.kind()) {
    case BlockEntry::kSlab:
      return check_slot(range);
    case BlockEntry::kFree:
      return not_in_a_block(range);
    case BlockEntry::kLive:
    case BlockEntry::kHeld:
      return fits(range, cell + entry.size());
    case BlockEntry::kNone:
      break;
  }
  // Inside a block no cell has an entry. Looking forward costs in proportion to the copy, where
  // looking back for the start would cost in proportion to the block.
  do {
    cell += kCell;
  } while (cell < range.end && map_.is_backed(cell) && map_.get(cell).kind() == BlockEntry::kNone);
  return fits(range, cell);
}

Result<bool> RangeCheck::check_tracked(Range range) const {
  const auto after = tracked_.live().upper_bound(range.start);
  if (after == tracked_.live().begin()) {
    return false;
  }
  const Address end = std::prev(after)->first + std::prev(after)->second.size;
  return range.start < end ? fits(range, end) : false;
}

Result<bool> RangeCheck::check_region(Range range, bool writes) const {
  const Region* region = regions_.find(range.start);
  if (region == nullptr) {
    return false;
  }
  if (writes && !region->writable) {
    return fail(Error::InvalidArgument, "cannot copy to %p: that buffer is read-only",
                to_pointer(range.start));
  }
  return fits(range, region->range.start + region->size);
}

Result<bool> RangeCheck::check(Range range, AddressKind kind, bool writes) const noexcept {
  MILLPOND_TRY(sleep_.require_awake());
  if (kind == AddressKind::kHome) {
    return check_at_home(range);
  }
  return mutex_.run([&](DeviceLock&) DEVICE_LOCKED {
    return kind == AddressKind::kRegion ? check_region(range, writes) : check_tracked(range);
  });
}

}  // namespace millpond::pool
