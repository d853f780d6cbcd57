#include "pool/pages/alias_windows.h"

#include <algorithm>

#include "core/profiler_range.h"

namespace millpond::pool {
namespace {

// The first stretch of the window that has room for `shape` and is free at home; 0 if there is
// none.
Address find_in(const AliasWindow& window, const Holes& holes, const Shape& shape) {
  Range stretch;
  Address base = window.range.start;
  for (const Range run : window.runs) {
    for (const Range hole : holes.after(run.start)) {
      const Range free = hole.overlap(run);
      if (free.empty()) {
        break;
      }
      const Address start = base + (free.start - run.start);
      stretch = {start == stretch.end ? stretch.start : start, start + free.size()};
      if (const Range place = shape.place_from(stretch.start); stretch.contains(place)) {
        return place.start;
      }
    }
    base += run.size();
  }
  return 0;
}

void list_home_parts(const AliasWindow& window, Range place, std::vector<Range>& parts) {
  parts.clear();
  Address base = window.range.start;
  for (const Range run : window.runs) {
    if (const Range part = place.overlap({base, base + run.size()}); !part.empty()) {
      parts.push_back({run.start + (part.start - base), run.start + (part.end - base)});
    }
    base += run.size();
  }
}

}  // namespace

AliasWindows::~AliasWindows() {
  for (const AliasWindow& window : windows_) {
    (void)unmap(window, nullptr);
  }
}

Place AliasWindows::find(const Holes& holes, const Shape& shape, std::vector<Range>& parts) {
  for (AliasWindow* window : cached_) {
    if (const Address address =
            window->range.size() >= shape.size ? find_in(*window, holes, shape) : 0) {
      list_home_parts(*window, {address, address + shape.size}, parts);
      window->last_use = ++clock_;
      return {window, address};
    }
  }
  return {};
}

size_t AliasWindows::plan(const Holes& holes, size_t size, std::vector<Range>& runs) const {
  struct Candidate {
    Range hole;
    Range pages;
  };
  std::vector<Candidate> candidates;
  for (const Range hole : holes.ranges()) {
    if (const Range pages = pages_.whole_pages_in(hole); !pages.empty()) {
      candidates.push_back({hole, pages});
    }
  }
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const auto& a, const auto& b) { return a.pages.size() > b.pages.size(); });

  // Runs meet on page boundaries, so only the first may start, and the last end, inside a page.
  runs.clear();
  for (const auto& [hole, pages] : candidates) {
    const Address start = runs.empty() ? hole.start : pages.start;
    Range run = pages_.pages_around({start, std::min(start + size, hole.end)});
    const bool repeats_a_page = !runs.empty() && !run.overlap(runs.front()).empty();
    if (start + size <= hole.end && !repeats_a_page) {
      runs.push_back(run);
      return 0;
    }
    run.end = pages.end;
    runs.push_back(run);
    size -= pages.end - start;
  }
  return size;
}

Error AliasWindows::map(AliasWindow& window, std::span<const Range> runs) {
  std::vector<Range> pages;
  size_t size = 0;
  for (const Range run : runs) {
    const std::vector<Range> more = pages_.list(run, true);
    pages.insert(pages.end(), more.begin(), more.end());
    size += run.size();
  }
  const Result<Range> range = pages_.reserve(size, AddressKind::kTracked);
  MILLPOND_TRY(range.error());
  window.range = *range;
  window.pages = std::move(pages);
  Address alias = range->start;
  for (const Range page : window.pages) {
    MILLPOND_TRY(pages_.map_alias(page.start, std::exchange(alias, alias + page.size())));
  }
  MILLPOND_TRY(pages_.grant_access(window.range));
  window.runs.assign(runs.begin(), runs.end());
  bytes_mapped_ += size;
  return Error::Ok;
}

Error AliasWindows::create(std::span<const Range> runs) {
  const ProfilerRange profiled("move pages");
  cached_.reserve(kCachedWindows);
  if (cached_.size() == kCachedWindows) {
    retire(**std::min_element(cached_.begin(), cached_.end(), [](const auto* a, const auto* b) {
      return a->last_use < b->last_use;
    }));
  }
  (void)destroy_retired(nullptr);
  AliasWindow& window = windows_.emplace_back();
  const Error error = catch_host_exhaustion([&]() DEVICE_LOCKED { return map(window, runs); });
  if (error == Error::Ok) {
    window.last_use = ++clock_;
    cached_.push_back(&window);
  } else {
    (void)destroy_retired(nullptr);
  }
  return error;
}

void AliasWindows::prepare_removal(AliasWindow& window, const PendingUses& uses) {
  window.uses.prune();
  window.uses.reserve_for(uses);
}

void AliasWindows::remove_block(AliasWindow& window, Range block, const PendingUses& uses,
                                const std::shared_ptr<const Lifetime>& lifetime) {
  window.uses.add(uses);
  if (lifetime != nullptr) {
    window.uses.add(lifetime);
  }
  --window.live_blocks;
  pages_.discard(block);
}

void AliasWindows::retire(AliasWindow& window) {
  window.runs.clear();
  std::erase(cached_, &window);
}

Result<bool> AliasWindows::unmap(const AliasWindow& window, DeviceLock* lock) {
  Address alias = window.range.start;
  for (const Range page : window.pages) {
    const Result<bool> unmapped =
        pages_.unmap_alias(page.start, std::exchange(alias, alias + page.size()), lock);
    if (!*unmapped) {
      return unmapped;
    }
  }
  MILLPOND_TRY(window.range.empty() ? Error::Ok : pages_.unreserve(window.range));
  return true;
}

Error AliasWindows::destroy_retired(DeviceLock* lock) {
  // Out of the list, so that no other thread works on them too.
  std::list<AliasWindow> unused;
  for (auto next = windows_.begin(); next != windows_.end();) {
    const auto window = next++;
    if (window->runs.empty() && window->live_blocks == 0) {
      window->uses.prune();
      if (window->uses.empty()) {
        unused.splice(unused.end(), windows_, window);
      }
    }
  }
  Error error = Error::Ok;
  for (auto window = unused.begin(); window != unused.end() && error == Error::Ok;) {
    const Result<bool> is_gone = unmap(*window, lock);
    error = is_gone.error();
    window = *is_gone ? unused.erase(window) : std::next(window);
  }
  windows_.splice(windows_.end(), unused);
  return error;
}

void AliasWindows::retire_all() {
  while (!cached_.empty()) {
    retire(*cached_.back());
  }
}

}  // namespace millpond::pool
