#include "pool/pages/home_range.h"

#include <algorithm>

namespace millpond::pool {

// Spare addresses let the heap grow in one piece after trims have left gaps.
Range HomeRange::reserve(PageTable& pages, size_t span) MILLPOND_UNANALYSED {
  for (size_t times = span; times != 0; times /= 2) {
    const size_t size =
        round_up(times * pages.total_bytes(), kGranule) + SlabZone::kSize + kGranule;
    if (const Result<Range> range = pages.reserve(size, AddressKind::kHome); range.ok()) {
      return *range;
    }
  }
  return {};
}

HomeRange::HomeRange(PageTable& pages, BlockMap& map, size_t span)
    : pages_(pages),
      map_(map),
      range_(reserve(pages, span)),
      slab_zone_(is_virtual() ? range_.start + SlabZone::kSize : 0) {}

HomeRange::~HomeRange() {
  pages_.release_all();
  if (is_virtual()) {
    (void)pages_.unreserve(range_);
    address_directory.remove(range_);
  }
}

const std::vector<Range>& HomeRange::gaps() {
  if (gaps_.empty() && is_virtual()) {
    // A granule is left out, so that no block spans the edge of the zone.
    gaps_ = pages_.gaps_in({slab_zone_.end() + kGranule, range_.end});
  }
  return gaps_;
}

// The zone's pages are one granule each.
Range HomeRange::slab_zone_gap() const {
  for (Address start = range_.start; start < slab_zone_.end(); start += kGranule) {
    if (!pages_.has_page_in({start, start + kGranule})) {
      return {start, start + kGranule};
    }
  }
  return {};
}

std::vector<Range> HomeRange::pages() const { return pages_.list(addresses(), true); }

Error HomeRange::add_pages(Range range, size_t page_size) {
  map_.cover(range);
  const Error error =
      pages_.add(range, PageTable::Use::kBlocks, [=](Address) { return page_size; });
  map_.mark_backed(range, error == Error::Ok);
  if (range.start < slab_zone_.end()) {
    update_slab_zone();
  } else if (error == Error::Ok && !gaps_.empty() && gaps_.back().start == range.start) {
    gaps_.back().start = range.end;
  } else {
    gaps_.clear();
  }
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
  gaps_.clear();
  update_slab_zone();
  return error;
}

}  // namespace millpond::pool
