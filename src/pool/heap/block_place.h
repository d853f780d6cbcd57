#pragma once

#include <optional>
#include <vector>

#include "pool/heap/tracked_blocks.h"

namespace millpond::pool {

/// Where a live block of an arena's named stream lies.
struct BlockPlace {
  Address address = 0;
  size_t size = 0;
  Arena::StreamName stream;
  // It is `parts` of the home range, seen through `window` unless that is null; or a slot.
  std::vector<Range> parts;
  AliasWindow* window = nullptr;
  Range slab;
  unsigned size_class = 0;
  uint64_t slot = 0;
};

/// Empty unless the arena made a live block at `address` and has not been released. Throws
/// std::bad_alloc.
std::optional<BlockPlace> locate(Address address, Arena& arena, const BlockMap& map,
                                 const StreamCaches& caches,
                                 const TrackedBlocks& tracked) DEVICE_LOCKED;

}  // namespace millpond::pool
