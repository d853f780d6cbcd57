#include "runtime/foreign_pages.h"

#include "core/failure.h"

namespace millpond::runtime {

using pool::kCell;

size_t ForeignPages::shift_below(Address limit) const {
  if (!any_is_shifted_.load(std::memory_order_relaxed)) {
    return 0;
  }
  const Locked guard(lock_);
  const auto next = real_starts_.lower_bound(limit);
  return next != real_starts_.begin() ? *std::prev(next) % kCell : 0;
}

void* ForeignPages::to_real(void* pools) const {
  return to_pointer(to_address(pools) + shift_below(round_down(to_address(pools), kCell) + kCell));
}

void* ForeignPages::to_pools(void* real) const {
  return to_pointer(to_address(real) - shift_below(to_address(real) + 1));
}

Result<Address> ForeignPages::allocate_segment(size_t size) {
  // The entry is made first, so that nothing can fail once the memory is had.
  std::set<Address> holder{0};
  auto entry = holder.extract(0);
  const Address start = entry.value() = to_address(source_.allocate(size));
  if (start == 0) {
    return fail(Error::MemoryAllocationFailed, "the source refused %zu bytes", size);
  }
  const Locked guard(lock_);
  real_starts_.insert(std::move(entry));
  any_is_shifted_ = any_is_shifted_ || start % kCell != 0;
  return round_down(start, kCell);
}

// Out of the set first, as another thread may be given the same addresses at once.
Error ForeignPages::free_segment(Range segment) {
  std::set<Address>::node_type entry;
  {
    const Locked guard(lock_);
    entry = real_starts_.extract(real_starts_.lower_bound(segment.start));
  }
  if (source_.deallocate(to_pointer(entry.value()), segment.size())) {
    return Error::Ok;
  }
  const Locked guard(lock_);
  real_starts_.insert(std::move(entry));
  return fail(Error::Internal, "the memory pool's own allocator failed to free a segment");
}

}  // namespace millpond::runtime
