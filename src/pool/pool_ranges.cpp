// Checks the range of a copy against the block that it starts in.

#include "pool/pool.h"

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

Result<bool> Pool::check_slot_range(Range range) {
  Tag tag = state_.tags.get(range.start);
  for (; tag.kind() == Tag::kSlab; tag = state_.tags.get(range.start)) {
    const std::lock_guard guard(state_.lanes.by_id(tag.lane()).lock);
    if (state_.tags.get(range.start) == tag) {
      const Slab& slab = *tag.slab();
      const size_t index = (range.start - slab.start) / slab.slot_size;
      if (index >= kMaxSlotsPerSlab || ((slab.all_slots() & ~slab.free_slots) >> index & 1) == 0) {
        break;
      }
      return fits(range, slab.start + (index + 1) * slab.slot_size);
    }
  }
  return not_in_a_block(range);
}

// Blocks in views and in debug mode have no tags.
Result<bool> Pool::check_recorded_range(Range range) {
  if (!ledger_.may_have_untagged(range.start)) {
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

Result<bool> Pool::check_range(Range range) noexcept {
  const TagTable& tags = state_.tags;
  if (!tags.is_backed(range.start)) {
    return check_recorded_range(range);
  }
  const Tag tag = tags.get(range.start);
  Address cell = round_down(range.start, kCell);
  switch (tag.kind()) {
    case Tag::kSlab:
      return check_slot_range(range);
    case Tag::kFree:
      return not_in_a_block(range);
    case Tag::kLive:
    case Tag::kHeld:
      return fits(range, cell + tag.size());
    case Tag::kNone:
      break;
  }
  // Inside a block no cell has a tag. Looking forward costs in proportion to the copy, where
  // looking back for the start would cost in proportion to the block.
  do {
    cell += kCell;
  } while (cell < range.end && tags.is_backed(cell) && tags.get(cell).kind() == Tag::kNone);
  return fits(range, cell);
}

}  // namespace millpond::pool
