#include "pool/backing.h"

#include <algorithm>
#include <utility>

#include "core/failure.h"

namespace millpond::pool {

Backing::Backing(Pages& pages, VirtualPages* virtual_pages, size_t span, BlockMap& labels,
                 Tally& parent)
    : mapper(virtual_pages, parent), source_(pages), labels_(labels) {
  // Spare addresses let the pool grow in one piece after trims have left gaps.
  for (size_t times = span; mapper.source != nullptr && times != 0 && range_.empty(); times /= 2) {
    const size_t size =
        round_up(times * source_.total_bytes(), kGranule) + SlabZone::kSize + kGranule;
    ++mapper.calls;
    if (const Result<Address> start = mapper.source->reserve(size); start.ok()) {
      range_ = {*start, *start + size};
      slab_zone_.end = *start + SlabZone::kSize;
      update_slab_zone();
    }
  }
  if (range_.empty()) {
    mapper.source = nullptr;
  }
}

Backing::~Backing() {
  for (auto page = pages_.begin(); page != pages_.end();) {
    (void)release((page++)->first);
  }
  if (mapper.source != nullptr) {
    (void)mapper.source->unreserve(range_);
  }
}

std::vector<Range> Backing::gaps() const {
  if (mapper.source == nullptr) {
    return {};
  }
  // A granule is left out, so that no block spans the edge of the zone.
  Address from = slab_zone_.end + kGranule;
  size_t above = reserved();
  auto entry = pages_.begin();
  for (; entry != pages_.end() && entry->first < from; ++entry) {
    above -= entry->second.size;
  }
  if (entry != pages_.end() &&
      pages_.rbegin()->first + pages_.rbegin()->second.size == from + above) {
    return {{from + above, range_.end}};
  }
  std::vector<Range> found;
  for (; entry != pages_.end(); ++entry) {
    if (from < entry->first) {
      found.push_back({from, entry->first});
    }
    from = entry->first + entry->second.size;
  }
  found.push_back({from, range_.end});
  return found;
}

Range Backing::slab_zone_gap() const {
  Address start = range_.start;
  for (auto entry = pages_.begin();
       start < slab_zone_.end && entry != pages_.end() && entry->first == start; ++entry) {
    start += entry->second.size;
  }
  return {start, std::min(start + kGranule, slab_zone_.end)};
}

void Backing::update_slab_zone() {
  slab_zone_.can_grow.store(!slab_zone_gap().empty(), std::memory_order_relaxed);
}

Error Backing::create_and_map(Range range, size_t page_size) {
  labels_.cover(range);
  for (Address start = range.start; start < range.end; start += page_size) {
    Page& page = pages_[start];
    page.size = std::min(page_size, range.end - start);
    MILLPOND_TRY(mapper.attach(start, page));
    page.in_use = true;
    labels_.mark_backed({start, start + page.size}, true);
  }
  return mapper.grant_access(range);
}

Error Backing::add_pages(Range range, size_t page_size) {
  const Error error = catch_host_exhaustion([&] { return create_and_map(range, page_size); });
  if (error != Error::Ok) {
    abandon(range);
  }
  if (range.start < slab_zone_.end) {
    update_slab_zone();
  }
  return error;
}

void Backing::disuse(Range pages) {
  for (auto entry = pages_.lower_bound(pages.start);
       entry != pages_.end() && entry->first < pages.end; ++entry) {
    if (auto& [start, page] = *entry; std::exchange(page.in_use, false)) {
      labels_.mark_backed({start, start + page.size}, false);
      if (mapper.source == nullptr) {
        labels_.mark_segment(start, false);
      }
    }
  }
}

void Backing::abandon(Range range) {
  disuse(range);
  for (auto entry = pages_.lower_bound(range.start);
       entry != pages_.end() && entry->first < range.end;) {
    (void)release((entry++)->first);
  }
}

Result<Address> Backing::allocate_plain(size_t size) {
  ++mapper.calls;
  const Result<Address> start = source_.allocate_segment(size);
  if (start.ok()) {
    mapper.tally.add(size);
  }
  return start;
}

Error Backing::free_plain(Range range) {
  ++mapper.calls;
  MILLPOND_TRY(source_.free_segment(range));
  mapper.tally.remove(range.size());
  return Error::Ok;
}

Result<Range> Backing::add_segment(size_t size) {
  // The record is made first, so that nothing can fail between the allocation and its entry.
  PageMap holder{{0, {}}};
  auto node = holder.extract(0);
  const Result<Address> start = allocate_plain(size);
  MILLPOND_TRY(start.error());
  const Range usable{round_up(*start, kCell), round_down(*start + size, kCell)};
  node.key() = usable.start;
  node.mapped() = {.size = usable.size(), .allocation = {*start, *start + size}};
  Page& page = pages_.insert(std::move(node)).position->second;

  const Error error = catch_host_exhaustion([&] {
    labels_.cover(usable);
    return Error::Ok;
  });
  if (error != Error::Ok) {
    (void)release(usable.start);
    return error;
  }
  labels_.mark_segment(usable.start, true);
  labels_.mark_backed(usable, true);
  page.in_use = true;
  return usable;
}

Range Backing::whole_pages_in(Range range) const {
  const auto first = pages_.lower_bound(range.start);
  if (first == pages_.end() || first->first + first->second.size > range.end) {
    return {};
  }
  const auto& [start, page] = *std::prev(pages_.lower_bound(range.end));
  return {first->first, start + page.size == range.end ? range.end : start};
}

Range Backing::pages_around(Range range) const {
  const auto& [start, page] = *std::prev(pages_.lower_bound(range.end));
  return {std::prev(pages_.upper_bound(range.start))->first, start + page.size};
}

Error Backing::release(Address address) {
  const auto entry = pages_.find(address);
  Page& page = entry->second;
  if (!page.allocation.empty()) {
    MILLPOND_TRY(free_plain(page.allocation));
  }
  MILLPOND_TRY(mapper.detach(address, page));
  pages_.erase(entry);
  if (address < slab_zone_.end) {
    update_slab_zone();
  }
  return Error::Ok;
}

Error Backing::release_unused(std::unique_lock<std::mutex>& lock, Fences& fences) {
  Address from = 0;
  for (auto entry = pages_.begin(); entry != pages_.end(); entry = pages_.lower_bound(from)) {
    from = entry->first + 1;
    if (entry->second.in_use) {
      continue;
    }
    if (mapper.source != nullptr) {
      MILLPOND_TRY(release(entry->first));
      continue;
    }
    if (fences.knows_of_capture()) {
      break;
    }
    auto node = pages_.extract(entry);
    ++mapper.calls;
    lock.unlock();
    const Error error = source_.free_segment(node.mapped().allocation);
    lock.lock();
    if (error != Error::Ok) {
      pages_.insert(std::move(node));
      return error;
    }
    mapper.tally.remove(node.mapped().allocation.size());
  }
  return Error::Ok;
}

}  // namespace millpond::pool
