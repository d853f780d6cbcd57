#include "pool/views.h"

#include <algorithm>

#include "core/failure.h"
#include "core/profiler_range.h"

namespace millpond::pool {
namespace {

// The first stretch of the view that has room for `shape` and is free at home; 0 if there is none.
Address find_in(const View& view, const Holes& holes, const Shape& shape) {
  Range stretch;
  Address base = view.range.start;
  for (const Range run : view.runs) {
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

void list_home_parts(const View& view, Range place, std::vector<Range>& parts) {
  parts.clear();
  Address base = view.range.start;
  for (const Range run : view.runs) {
    if (const Range part = place.overlap({base, base + run.size()}); !part.empty()) {
      parts.push_back({run.start + (part.start - base), run.start + (part.end - base)});
    }
    base += run.size();
  }
}

}  // namespace

Views::~Views() {
  for (auto view = views_.begin(); view != views_.end();) {
    (void)destroy(view++);
  }
}

Window Views::find(const Holes& holes, const Shape& shape, std::vector<Range>& parts) {
  for (View* view : cached_) {
    if (const Address address =
            view->range.size() >= shape.size ? find_in(*view, holes, shape) : 0) {
      list_home_parts(*view, {address, address + shape.size}, parts);
      view->last_use = ++clock_;
      return {view, address};
    }
  }
  return {};
}

size_t Views::plan(const Holes& holes, size_t size, std::vector<Range>& runs) const {
  struct Candidate {
    Range hole;
    Range pages;
  };
  std::vector<Candidate> candidates;
  for (const Range hole : holes.ranges()) {
    if (const Range pages = backing_.whole_pages_in(hole); !pages.empty()) {
      candidates.push_back({hole, pages});
    }
  }
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const auto& a, const auto& b) { return a.pages.size() > b.pages.size(); });

  // Runs meet on page boundaries, so only the first may start, and the last end, inside a page.
  runs.clear();
  for (const auto& [hole, pages] : candidates) {
    const Address start = runs.empty() ? hole.start : pages.start;
    Range run = backing_.pages_around({start, std::min(start + size, hole.end)});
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

Error Views::map(View& view, std::span<const Range> runs) {
  size_t size = 0;
  for (const Range run : runs) {
    for (auto page = backing_.pages().find(run.start);
         page != backing_.pages().end() && page->first < run.end; ++page) {
      view.aliases.push_back({{page->first, page->first + page->second.size}, size, false});
      size += page->second.size;
    }
  }
  VirtualPages& pages = *backing_.virtual_pages();
  ++backing_.mapper.calls;
  const Result<Address> start = pages.reserve(size);
  MILLPOND_TRY(start.error());
  view.range = {*start, *start + size};
  for (View::Alias& alias : view.aliases) {
    alias.address += *start;
    ++backing_.mapper.calls;
    MILLPOND_TRY(pages.map({alias.address, alias.address + alias.home.size()},
                           backing_.pages().at(alias.home.start).handle));
    alias.mapped = true;
  }
  MILLPOND_TRY(backing_.mapper.grant_access(view.range));
  view.runs.assign(runs.begin(), runs.end());
  bytes_mapped_ += size;
  return Error::Ok;
}

Error Views::create(std::span<const Range> runs) {
  const ProfilerRange profiled("move pages");
  cached_.reserve(kCachedViews);
  if (cached_.size() == kCachedViews) {
    retire(**std::min_element(cached_.begin(), cached_.end(), [](const View* a, const View* b) {
      return a->last_use < b->last_use;
    }));
  }
  (void)destroy_retired();
  View& view = views_.emplace_back();
  const Error error = catch_host_exhaustion([&] { return map(view, runs); });
  if (error == Error::Ok) {
    view.last_use = ++clock_;
    cached_.push_back(&view);
  } else {
    (void)destroy(std::prev(views_.end()));
  }
  return error;
}

void Views::retire(View& view) {
  if (!view.runs.empty()) {
    view.runs.clear();
    std::erase(cached_, &view);
  }
}

Error Views::unmap(View::Alias& alias) {
  if (alias.mapped) {
    ++backing_.mapper.calls;
    MILLPOND_TRY(
        backing_.virtual_pages()->unmap({alias.address, alias.address + alias.home.size()}));
    alias.mapped = false;
  }
  return Error::Ok;
}

Error Views::destroy(std::list<View>::iterator view) {
  for (View::Alias& alias : view->aliases) {
    MILLPOND_TRY(unmap(alias));
  }
  if (!view->range.empty()) {
    ++backing_.mapper.calls;
    MILLPOND_TRY(backing_.virtual_pages()->unreserve(view->range));
  }
  views_.erase(view);
  return Error::Ok;
}

Error Views::destroy_retired() {
  for (auto next = views_.begin(); next != views_.end();) {
    const auto view = next++;
    if (view->runs.empty() && view->live_blocks == 0) {
      view->hold.prune();
      MILLPOND_TRY(view->hold.empty() ? destroy(view) : Error::Ok);
    }
  }
  return Error::Ok;
}

Error Views::clear() {
  while (!cached_.empty()) {
    retire(*cached_.back());
  }
  return destroy_retired();
}

Error Views::grant_access_again() {
  for (const View& view : views_) {
    for (const View::Alias& alias : view.aliases) {
      if (alias.mapped) {
        MILLPOND_TRY(
            backing_.mapper.grant_access({alias.address, alias.address + alias.home.size()}));
      }
    }
  }
  return Error::Ok;
}

Error Views::unmap_aliases(std::vector<Range> idle) {
  std::sort(idle.begin(), idle.end(), [](Range a, Range b) { return a.start < b.start; });
  for (View& view : views_) {
    for (View::Alias& alias : view.aliases) {
      const auto range = std::partition_point(
          idle.begin(), idle.end(), [&](Range each) { return each.end <= alias.home.start; });
      if (range != idle.end() && range->contains(alias.home)) {
        MILLPOND_TRY(unmap(alias));
      }
    }
  }
  return Error::Ok;
}

}  // namespace millpond::pool
