#include "pool/pages/alias_windows.h"

#include <algorithm>

#include "core/address_limit.h"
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

Place AliasWindows::find(const Holes& holes, const Shape& shape, bool for_arena,
                         std::vector<Range>& parts) {
  const auto try_in = [&](AliasWindow& window) DEVICE_LOCKED -> Place {
    const Address address = window.range.size() >= shape.size ? find_in(window, holes, shape) : 0;
    if (address == 0) {
      return {};
    }
    list_home_parts(window, {address, address + shape.size}, parts);
    window.last_use = ++clock_;
    return {&window, address};
  };
  Place place;
  for (auto window = cached_.begin(); window != cached_.end() && place.window == nullptr;
       ++window) {
    place = try_in(**window);
  }
  for (auto window = windows_.begin();
       for_arena && window != windows_.end() && place.window == nullptr; ++window) {
    place = window->is_retired ? try_in(*window) : Place{};
  }
  return place;
}

size_t AliasWindows::plan(const Holes& holes, size_t size, std::vector<Range>& runs) const {
  std::vector<Candidate> candidates;
  for (const Range hole : holes.ranges()) {
    if (const Range pages = pages_.whole_pages_in(hole); pages.start <= pages.end) {
      candidates.push_back({hole, pages});
    }
  }
  // The largest holes give the fewest runs, and so a window that is good for longest.
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const auto& a, const auto& b) { return a.pages.size() > b.pages.size(); });
  if (const size_t shortfall = join(candidates, size, runs);
      shortfall == 0 || candidates.size() < 2) {
    return shortfall;
  }
  const auto head = [](const Candidate& each) { return each.pages.start - each.hole.start; };
  const auto tail = [](const Candidate& each) { return each.hole.end - each.pages.end; };
  const auto first = std::ranges::max_element(candidates, {}, head);
  std::rotate(candidates.begin(), first, std::next(first));
  const auto last =
      std::ranges::max_element(std::next(candidates.begin()), candidates.end(), {}, tail);
  std::rotate(last, std::next(last), candidates.end());
  return join(candidates, size, runs);
}

// Runs meet on page boundaries, so only the first may start, and the last end, inside a page.
size_t AliasWindows::join(std::span<const Candidate> candidates, size_t size,
                          std::vector<Range>& runs) const {
  runs.clear();
  size_t tail = 0;
  for (const auto& [hole, pages] : candidates) {
    const Range usable{runs.empty() ? hole.start : pages.start, hole.end};
    if (usable.empty()) {
      continue;
    }
    Range run = pages_.pages_around({usable.start, std::min(usable.start + size, hole.end)});
    const bool repeats_a_page = !runs.empty() && !run.overlap(runs.front()).empty();
    if (size <= usable.size() && !repeats_a_page) {
      runs.push_back(run);
      return 0;
    }
    if (usable.start < pages.end) {
      runs.push_back({run.start, pages.end});
      size -= pages.end - usable.start;
    }
    tail = repeats_a_page || candidates.size() == 1 ? 0 : hole.end - pages.end;
  }
  return size - tail;
}

const AliasWindow* AliasWindows::holding(Address address) const {
  const auto found = std::find_if(windows_.begin(), windows_.end(), [=](const AliasWindow& each) {
    return each.range.contains({address, address + 1});
  });
  return found != windows_.end() ? &*found : nullptr;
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
    retire_oldest();
  }
  // Two for one keep up, and bound the time of this call.
  (void)destroy_retired(nullptr, windows_.size() > 2 * kCachedWindows ? 2 : 1);
  while (crowds_the_program(total_size(runs))) {
    retire_oldest();
    (void)destroy_retired(nullptr);
  }
  AliasWindow& window = windows_.emplace_back();
  const Error error = catch_host_exhaustion([&]() DEVICE_LOCKED { return map(window, runs); });
  if (error == Error::Ok) {
    window.last_use = ++clock_;
    window.is_retired = false;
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
  window.is_retired = true;
  std::erase(cached_, &window);
}

// Under a limit on addresses, windows take more than an eighth only while half is left.
bool AliasWindows::crowds_the_program(size_t more) const {
  const size_t limit = address_limit();
  size_t cached = 0;
  for (const AliasWindow* window : cached_) {
    cached += window->range.size();
  }
  return cached > limit / 8 && excess(addresses_left(), more) < limit / 2;
}

void AliasWindows::retire_oldest() {
  retire(**std::ranges::min_element(cached_, {}, &AliasWindow::last_use));
}

void AliasWindows::forget_pages(std::span<const Range> pages) {
  const auto loses_a_page = [&](Range run) {
    const auto next = std::partition_point(pages.begin(), pages.end(),
                                           [&](Range each) { return each.end <= run.start; });
    return next != pages.end() && next->start < run.end;
  };
  for (AliasWindow& window : windows_) {
    if (std::any_of(window.runs.begin(), window.runs.end(), loses_a_page)) {
      window.runs.clear();
      retire(window);
    }
  }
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

Error AliasWindows::destroy_retired(DeviceLock* lock, size_t most) {
  // Out of the list, so that no other thread works on them too.
  std::list<AliasWindow> unused;
  for (auto next = windows_.begin(); next != windows_.end() && unused.size() < most;) {
    const auto window = next++;
    if (window->is_retired && window->live_blocks == 0) {
      window->uses.prune();
      if (window->uses.empty()) {
        window->runs.clear();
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
