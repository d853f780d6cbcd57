#pragma once

#include <millpond/detail/arena_calls.h>

#include <vector>

#include "pool/heap/tracked_blocks.h"

namespace millpond::pool {

using millpond::detail::ArenaSegment;

/// Appends the stretches of addresses that the named streams of an arena hold, with their blocks.
/// Throws std::bad_alloc.
void describe(const Arena& arena, const TrackedBlocks& tracked,
              std::vector<ArenaSegment>& segments) DEVICE_LOCKED;

/// Sorts them, and joins the neighbours of one stream.
std::vector<ArenaSegment> join_neighbours(std::vector<ArenaSegment> segments);

/// Makes one of each of `pages`, which are in order, from those that lie in it.
std::vector<ArenaSegment> join_by_page(const std::vector<ArenaSegment>& segments,
                                       const std::vector<Range>& pages);

}  // namespace millpond::pool
