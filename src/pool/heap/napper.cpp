#include "pool/heap/napper.h"

#include <millpond/detail/stretches.h>

namespace millpond::pool {
namespace {

using millpond::detail::Stretches;

Stretches stretches_of(const std::vector<Range>& ranges) {
  Stretches parts;
  for (const Range range : ranges) {
    parts.push_back({range.start, range.end});
  }
  return unite(std::move(parts));
}

/// The bytes of `range` that lie on `pages`, which are in order.
size_t bytes_on(Range range, const std::vector<Range>& pages) {
  size_t bytes = 0;
  for (auto page = std::ranges::upper_bound(pages, range.start, {}, &Range::end);
       page != pages.end() && page->start < range.end; ++page) {
    bytes += page->overlap(range).size();
  }
  return bytes;
}

/// Empty if none has it.
Range page_with(Address address, const std::vector<Range>& pages) {
  const auto page = std::ranges::upper_bound(pages, address, {}, &Range::end);
  return page != pages.end() && page->start <= address ? *page : Range{};
}

}  // namespace

// Other threads may have taken idle bytes since the pages were chosen, so the caller holds the
// lock.
Address Napper::fill_free_bytes(const std::vector<Range>& pages) {
  StreamCache& idle = caches_.idle();
  idle.expect_locked();
  std::vector<std::pair<FreeList::Index, Range>> taken;
  const FreeList& holes = idle.blocks();
  holes.for_each(0, [&](FreeList::Index index) {
    // No hole has a whole page that a block touches, so only its ends can lie on them. The higher
    // is cut first, so that the rest keeps the index.
    const Range hole = holes[index];
    const Range first = page_with(hole.start, pages);
    const Range last = page_with(hole.end - 1, pages);
    if (!last.empty()) {
      taken.emplace_back(index, hole.overlap(last));
    }
    if (!first.empty() && first.start != last.start) {
      taken.emplace_back(index, hole.overlap(first));
    }
  });
  if (taken.empty()) {
    return 0;
  }
  TrackedBlocks::Live::node_type entry = TrackedBlocks::blank();
  std::vector<Range>& parts = entry.mapped().parts;
  parts.reserve(taken.size());
  idle.reserve(taken.size());
  for (const auto& [index, range] : taken) {
    idle.cut(index, range);
    map_.set(range.start, BlockEntry::held(range.size()));
    parts.push_back(range);
  }
  const Address filler = parts.front().start;
  tracked_.add(filler, std::move(entry), idle);
  return filler;
}

Result<NapPart> Napper::begin(std::span<const millpond::detail::NapBlock> blocks,
                              const std::shared_ptr<const Lifetime>& lifetime) {
  MILLPOND_TRY(sleep_.require_awake());
  std::vector<Range> parts;
  std::vector<std::pair<millpond::detail::NapBlock, TrackedBlock*>> found;
  for (const millpond::detail::NapBlock& block : blocks) {
    // A slot's page stays, as its slab would go on serving others.
    const bool is_slot = map_.find(to_address(block.start)).kind() == BlockEntry::kSlab;
    if (TrackedBlock* tracked = is_slot ? nullptr : tracked_.track(to_address(block.start))) {
      tracked->uses.reserve_for({});
      parts.insert(parts.end(), tracked->parts.begin(), tracked->parts.end());
      found.emplace_back(block, tracked);
    }
  }
  std::vector<Range> touched;
  for (const auto [start, end] : stretches_of(parts)) {
    for (const Range page : pages_.list(pages_.pages_around({start, end}), true)) {
      if (pages_.is_napping(page.start)) {
        return fail(Error::InvalidState, "some of that memory is asleep already");
      }
      if (touched.empty() || touched.back().start != page.start) {
        touched.push_back(page);
      }
    }
  }
  NapPart part;
  part.blocks.reserve(found.size());
  const Stretches live = stretches_of(parts);
  {
    StreamCache& idle = caches_.idle();
    const Locked guard(idle);
    const FreeList& holes = idle.blocks();
    holes.for_each(0, [&](FreeList::Index index) { parts.push_back(holes[index]); });
    const Stretches covered = stretches_of(parts);
    std::ranges::copy_if(touched, std::back_inserter(part.pages), [&](Range page) {
      return covers(covered, {page.start, page.end});
    });
    part.filler = fill_free_bytes(part.pages);
  }
  auto next = live.begin();
  for (const Range page : part.pages) {
    size_t bytes = 0;
    next =
        std::partition_point(next, live.end(), [=](auto each) { return each.end <= page.start; });
    for (auto each = next; each != live.end() && each->start < page.end; ++each) {
      bytes += page.overlap({each->start, each->end}).size();
    }
    pages_.set_napping(page.start, bytes);
  }
  for (const auto& [block, tracked] : found) {
    size_t bytes = 0;
    for (const Range range : tracked->parts) {
      bytes += bytes_on(range, part.pages);
    }
    if (bytes != 0) {
      tracked->uses.add(lifetime);
      part.blocks.push_back(to_address(block.start));
      part.bytes += std::min(bytes, block.size);
    }
  }
  return part;
}

void Napper::end(const NapPart& part) {
  if (part.filler != 0) {
    tracked_.free_idle(part.filler);
  }
  for (const Range page : part.pages) {
    pages_.set_napping(page.start, std::nullopt);
  }
}

size_t Napper::napping_bytes(const TrackedBlock& block) const {
  size_t bytes = 0;
  for (const Range part : pages_.has_napping_pages() ? block.parts : std::vector<Range>()) {
    for (const Range page : pages_.list(pages_.pages_around(part), true)) {
      bytes += pages_.is_napping(page.start) ? page.overlap(part).size() : 0;
    }
  }
  return bytes;
}

bool Napper::is_abandoned(const NapPart& part, const Lifetime& lifetime) const {
  return std::ranges::all_of(part.blocks, [&](Address address) DEVICE_LOCKED {
    const auto [first, last] = tracked_.freed().equal_range(address);
    return !tracked_.live().contains(address) &&
           std::none_of(first, last, [&](const auto& entry) DEVICE_LOCKED {
             return entry.second.is_in_living_arena() ||
                    entry.second.uses.waits_for_graphs(&lifetime);
           });
  });
}

void Napper::cut_out(TrackedBlock& block, const std::vector<Range>& pages) {
  std::vector<Range> rest;
  for (const auto [start, end] : subtract(stretches_of(block.parts), stretches_of(pages))) {
    rest.push_back({start, end});
  }
  for (const Range part : block.parts) {
    map_.set(part.start, {});
  }
  for (const Range part : rest) {
    map_.set(part.start, BlockEntry::held(part.size()));
  }
  block.size = std::min(block.size, total_size(rest));
  block.parts = std::move(rest);
}

void Napper::discard(const NapPart& part) {
  for (const Address address : part.blocks) {
    tracked_.for_each_freed(address,
                            [&](TrackedBlock& block) DEVICE_LOCKED { cut_out(block, part.pages); });
  }
  if (part.filler != 0) {
    cut_out(*tracked_.track(part.filler), part.pages);
  }
  end(part);
  for (const Range page : part.pages) {
    home_.disuse(page);
  }
  windows_.forget_pages(part.pages);
}

}  // namespace millpond::pool
