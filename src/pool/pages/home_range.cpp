#include "pool/pages/home_range.h"

#include <algorithm>

#include "core/address_limit.h"

namespace millpond::pool {

// Spare addresses let the heap grow in one piece after trims have left gaps.
HomeRange::Reservation HomeRange::reserve(PageTable& pages, size_t span) MILLPOND_UNANALYSED {
  constexpr size_t kLeastStride = 64 * kMiB;
  for (size_t times = span; times != 0; times /= 2) {
    const size_t device = round_up(pages.total_bytes(), kGranule);
    const size_t stride = round_up((times - 1) * device / 6, kGranule) + kLeastStride;
    const size_t size = times * device + Zones::kBounds.size() * stride;
    if (const std::optional<Range> range = pages.reserve_sparse(size)) {
      return {*range, stride};
    }
    // Under a limit, spare addresses must not be taken from the rest of the program.
    if (times > 1 && size > addresses_left() / 4) {
      continue;
    }
    if (const Result<Range> range = pages.reserve(size, AddressKind::kHome); range.ok()) {
      return {*range, stride};
    }
  }
  return {};
}

HomeRange::HomeRange(PageTable& pages, BlockMap& map, size_t span)
    : HomeRange(pages, map, reserve(pages, span)) {}

HomeRange::HomeRange(PageTable& pages, BlockMap& map, Reservation reservation)
    : pages_(pages), map_(map), range_(reservation.range), zones_(range_, reservation.stride) {}

HomeRange::~HomeRange() {
  pages_.release_all();
  if (is_virtual()) {
    (void)pages_.unreserve(range_);
    address_directory.remove(range_);
  }
}

const std::vector<Range>& HomeRange::gaps(size_t zone) {
  if (gaps_[zone].empty() && is_virtual()) {
    gaps_[zone] = pages_.gaps_in(zones_.range(zone));
  }
  return gaps_[zone];
}

std::vector<Range> HomeRange::pages() const { return pages_.list(addresses(), true); }

Error HomeRange::add_pages(Range range, const std::function<size_t(Address)>& size_at) {
  map_.cover(range);
  const Error error = pages_.add(range, PageTable::Use::kBlocks, size_at);
  map_.mark_backed(range, error == Error::Ok);
  const size_t zone = zones_.of_address(range.start);
  std::vector<Range>& gaps = gaps_[zone];
  const auto gap = std::partition_point(gaps.begin(), gaps.end(),
                                        [&](Range each) { return each.start < range.start; });
  if (error != Error::Ok || gap == gaps.end() || gap->start != range.start) {
    gaps.clear();
    return error;
  }
  gap->start = range.end;
  if (gap->empty() && std::next(gap) != gaps.end()) {
    gaps.erase(gap);
  }
  last_growth_[zone] = range;
  return error;
}

Result<Range> HomeRange::add_segment(size_t size, DeviceLock& lock) {
  const Result<Range> usable = pages_.add_segment(size, lock);
  MILLPOND_TRY(usable.error());
  try {
    map_.cover(*usable);
  } catch (const std::bad_alloc&) {
    pages_.disuse(*usable);
    throw;
  }
  map_.mark_segment(usable->start, true);
  map_.mark_backed(*usable, true);
  return usable;
}

// No block spans two plain segments, so without virtual memory the range is just one.
void HomeRange::disuse(Range pages) {
  pages_.disuse(pages);
  map_.mark_backed(pages, false);
  if (!is_virtual()) {
    map_.mark_segment(pages.start, false);
  }
}

Error HomeRange::release_unused(Fences& fences, DeviceLock& lock) {
  if (!is_virtual()) {
    return pages_.release_unused_segments(fences, lock);
  }
  const Error error = pages_.release_unused(range_, &lock);
  gaps_ = {};
  keep_small_apart(true);
  return error;
}

}  // namespace millpond::pool
