#include "pool/pages/regions.h"

#include <algorithm>

namespace millpond::pool {
namespace {

// A page cannot be split, so its size bounds what a shrink leaves behind: an eighth of the buffer.
size_t largest_page_at(size_t offset) {
  return std::clamp(round_down(offset / 8, kGranule), kGranule, kLargestFixedPage);
}

Range past(const Region& region, size_t size) {
  return {region.range.start + size, region.range.end};
}

}  // namespace

void Regions::set_live(size_t bytes) {
  count_.live.store(bytes, std::memory_order_relaxed);
  heap_gauge_.set_outside(bytes);
  device_share_.note_fall();
  device_share_.note_rise(bytes);
}

void Regions::set_committed(Region& region, size_t bytes) {
  set_live(live_bytes() - std::exchange(region.committed, bytes) + bytes);
}

Result<Region*> Regions::open(size_t capacity) {
  // The entry is made first, so that nothing can fail once the addresses are taken.
  std::map<Address, Region> holder{{0, {}}};
  auto node = holder.extract(0);
  const Result<Range> range = pages_.reserve(round_up(capacity, kGranule), AddressKind::kRegion);
  MILLPOND_TRY(range.error());
  node.key() = range->start;
  node.mapped().range = *range;
  return &regions_.insert(std::move(node)).position->second;
}

Error Regions::grow(Region& region, size_t size) {
  const Address base = region.range.start;
  if (const Range added{base + region.committed, base + round_up(size, kGranule)}; !added.empty()) {
    MILLPOND_TRY(pages_.release_unused(region.range));
    MILLPOND_TRY(pages_.add(added, PageTable::Use::kRegion,
                            [=](Address start) { return largest_page_at(start - base); }));
    set_committed(region, added.end - base);
  }
  region.size = size;
  return Error::Ok;
}

Error Regions::share(Region& region, size_t size, int& descriptor, bool writable) {
  MILLPOND_TRY(pages_.add_shared(region.range, descriptor, writable));
  set_committed(region, region.range.size());
  region.size = size;
  region.writable = writable;
  return Error::Ok;
}

bool Regions::has_pages_past(const Region& region, size_t size) const {
  return pages_.has_page_in(past(region, size));
}

Error Regions::shrink(Region& region, size_t size) {
  const Address base = region.range.start;
  pages_.disuse(past(region, size));
  set_committed(region, size != 0 ? pages_.pages_around({base, base + size}).size() : 0);
  region.size = size;
  return pages_.release_unused(region.range);
}

void Regions::close(Region& region, Epoch epoch) {
  set_committed(region, 0);
  region.size = 0;
  region.closed_at = epoch;
}

void Regions::disuse_closed(Epoch completed) {
  for (const auto& [start, region] : regions_) {
    if (region.closed_at != 0 && region.closed_at <= completed) {
      pages_.disuse(region.range);
    }
  }
}

Error Regions::release_unused() {
  for (auto entry = regions_.begin(); entry != regions_.end();) {
    const Region& region = entry->second;
    MILLPOND_TRY(pages_.release_unused(region.range));
    const bool goes = region.closed_at != 0 && !pages_.has_page_in(region.range);
    MILLPOND_TRY(goes ? pages_.unreserve(region.range) : Error::Ok);
    entry = goes ? regions_.erase(entry) : std::next(entry);
  }
  return Error::Ok;
}

const Region* Regions::find(Address address) const {
  const auto after = regions_.upper_bound(address);
  return after != regions_.begin() && address < std::prev(after)->second.range.end
             ? &std::prev(after)->second
             : nullptr;
}

}  // namespace millpond::pool
