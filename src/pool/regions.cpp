#include "pool/regions.h"

#include <algorithm>

#include "core/failure.h"

namespace millpond::pool {
namespace {

// A page cannot be split, so its size bounds what a shrink leaves behind: an eighth of the buffer.
size_t largest_page_at(size_t offset) {
  return std::clamp(round_down(offset / 8, kGranule), kGranule, kLargestFixedPage);
}

}  // namespace

size_t Region::committed() const {
  const auto last = std::find_if(pages.rbegin(), pages.rend(),
                                 [](const auto& each) { return each.second.in_use; });
  return last == pages.rend() ? 0 : last->first + last->second.size - range.start;
}

Result<Region*> Regions::open(size_t capacity) {
  // The entry is made first, so that nothing can fail once the addresses are taken.
  std::map<Address, Region> holder{{0, {}}};
  auto node = holder.extract(0);
  const size_t size = round_up(capacity, kGranule);
  ++mapper.calls;
  const Result<Address> start = mapper.source->reserve(size);
  MILLPOND_TRY(start.error());
  node.key() = *start;
  node.mapped().range = {*start, *start + size};
  return &regions_.insert(std::move(node)).position->second;
}

Error Regions::release_unused(Region& region) {
  while (!region.pages.empty() && !region.pages.rbegin()->second.in_use) {
    const auto last = std::prev(region.pages.end());
    MILLPOND_TRY(mapper.detach(last->first, last->second));
    region.pages.erase(last);
  }
  return Error::Ok;
}

Error Regions::add_pages(Region& region, Range range) {
  for (Address start = range.start; start < range.end;) {
    Page& page = region.pages[start];
    page.size = std::min(largest_page_at(start - region.range.start), range.end - start);
    MILLPOND_TRY(mapper.attach(start, page));
    start += page.size;
  }
  return mapper.grant_access(range);
}

Error Regions::grow(Region& region, size_t size) {
  const Range added{region.range.start + region.committed(),
                    region.range.start + round_up(size, kGranule)};
  if (!added.empty()) {
    MILLPOND_TRY(release_unused(region));
    if (const Error error = catch_host_exhaustion([&] { return add_pages(region, added); });
        error != Error::Ok) {
      (void)release_unused(region);
      return error;
    }
    for (auto page = region.pages.find(added.start); page != region.pages.end(); ++page) {
      page->second.in_use = true;
    }
    live_ += added.size();
  }
  region.size = size;
  return Error::Ok;
}

Error Regions::share(Region& region, size_t size, int& descriptor, bool writable) {
  Page& page = region.pages[region.range.start];
  page.size = region.range.size();
  if (!page.mapped) {
    MILLPOND_TRY(mapper.attach_shared(region.range.start, page, descriptor));
  }
  MILLPOND_TRY(mapper.grant_access(region.range, writable));
  page.in_use = true;
  live_ += page.size;
  region.size = size;
  region.writable = writable;
  return Error::Ok;
}

bool Regions::has_pages_past(const Region& region, size_t size) {
  return region.pages.lower_bound(region.range.start + size) != region.pages.end();
}

Error Regions::shrink(Region& region, size_t size) {
  const size_t before = region.committed();
  for (auto page = region.pages.lower_bound(region.range.start + size); page != region.pages.end();
       ++page) {
    page->second.in_use = false;
  }
  live_ -= region.closed_at == 0 ? before - region.committed() : 0;
  region.size = size;
  return release_unused(region);
}

void Regions::close(Region& region, Epoch epoch) {
  live_ -= region.committed();
  region.size = 0;
  region.closed_at = epoch;
}

Error Regions::remove(Region& region) {
  MILLPOND_TRY(shrink(region, 0));
  ++mapper.calls;
  MILLPOND_TRY(mapper.source->unreserve(region.range));
  regions_.erase(Address{region.range.start});
  return Error::Ok;
}

Error Regions::reap(Epoch completed) {
  for (auto next = regions_.begin(); next != regions_.end();) {
    Region& region = (next++)->second;
    if (region.closed_at != 0) {
      MILLPOND_TRY(region.closed_at <= completed ? remove(region) : Error::Ok);
    } else {
      MILLPOND_TRY(release_unused(region));
    }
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
