#include "pool/heap/arena_layout.h"

#include <algorithm>
#include <map>

namespace millpond::pool {
namespace {

Range range_of(const ArenaSegment& segment) {
  return {to_address(segment.start), to_address(segment.start) + segment.size};
}

ArenaSegment segment_at(Range range, const Arena::StreamName& stream) {
  return {to_pointer(range.start), range.size(),
          static_cast<StreamHandle>(to_pointer(stream.handle)), stream.is_small};
}

void append_blocks(const ArenaSegment& from, ArenaSegment& to) {
  to.blocks.insert(to.blocks.end(), from.blocks.begin(), from.blocks.end());
}

}  // namespace

void describe(const Arena& arena, const TrackedBlocks& tracked,
              std::vector<ArenaSegment>& segments) {
  std::map<Address, ArenaSegment> found;
  const auto add = [&](Range range, const Arena::StreamName& stream) -> ArenaSegment& {
    return found.try_emplace(range.start, segment_at(range, stream)).first->second;
  };
  const auto add_block = [&](Address address, const TrackedBlock& block) {
    if (block.arena.get() == &arena) {
      const Range range =
          block.slab != nullptr ? block.slab->range() : Range{address, address + block.size};
      add(range, block.stream->name).blocks.push_back({to_pointer(address), block.size});
    }
  };
  for (const auto& entry : tracked.live()) {
    add_block(entry.first, entry.second);
  }
  for (const auto& entry : tracked.freed()) {
    add_block(entry.first, entry.second);
  }
  for (const auto& entry : arena.streams()) {
    if (StreamCache* cache = entry.second.cache) {
      const Locked guard(*cache);
      const FreeList& blocks = cache->blocks();
      blocks.for_each(0, [&](FreeList::Index index) { add(blocks[index], entry.first); });
      cache->slabs().for_each([&](const Slab& slab) { add(slab.range(), entry.first); });
    }
  }
  for (auto& [start, segment] : found) {
    std::sort(segment.blocks.begin(), segment.blocks.end(),
              [](const auto& a, const auto& b) { return a.start < b.start; });
    segments.push_back(std::move(segment));
  }
}

std::vector<ArenaSegment> join_neighbours(std::vector<ArenaSegment> segments) {
  std::sort(segments.begin(), segments.end(),
            [](const ArenaSegment& a, const ArenaSegment& b) { return a.start < b.start; });
  std::vector<ArenaSegment> joined;
  for (ArenaSegment& segment : segments) {
    ArenaSegment* last = joined.empty() ? nullptr : &joined.back();
    if (last == nullptr || range_of(*last).end != range_of(segment).start ||
        last->stream != segment.stream || last->is_small != segment.is_small) {
      joined.push_back(std::move(segment));
    } else {
      last->size += segment.size;
      append_blocks(segment, *last);
    }
  }
  return joined;
}

std::vector<ArenaSegment> join_by_page(const std::vector<ArenaSegment>& segments,
                                       const std::vector<Range>& pages) {
  std::vector<ArenaSegment> joined;
  joined.reserve(pages.size());
  for (const Range page : pages) {
    joined.push_back(segment_at(page, {}));
  }
  for (const ArenaSegment& segment : segments) {
    const auto page = std::partition_point(pages.begin(), pages.end(), [&](Range each) {
      return each.end <= to_address(segment.start);
    });
    ArenaSegment& whole = joined[static_cast<size_t>(page - pages.begin())];
    whole.stream = segment.stream;
    whole.is_small = segment.is_small;
    append_blocks(segment, whole);
  }
  for (ArenaSegment& whole : joined) {
    std::sort(whole.blocks.begin(), whole.blocks.end(),
              [](const auto& a, const auto& b) { return a.start < b.start; });
  }
  return joined;
}

}  // namespace millpond::pool
