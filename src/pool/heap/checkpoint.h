#pragma once

#include <memory>
#include <vector>

#include "pool/heap/block_place.h"

namespace millpond::pool {

/// Where some live blocks of an arena lie, so that they can be allocated there again. An arena
/// keeps its bytes and its windows, so the places stay its own until it is released.
struct Checkpoint {
  std::shared_ptr<Arena> arena;
  std::vector<BlockPlace> blocks;
};

/// Allocates them all, or fails if any of their bytes is not free in the arena. Makes no driver
/// call. Throws std::bad_alloc, having allocated none.
Error restore(const Checkpoint& checkpoint, BlockMap& map, StreamCaches& caches,
              TrackedBlocks& tracked) DEVICE_LOCKED;

}  // namespace millpond::pool
