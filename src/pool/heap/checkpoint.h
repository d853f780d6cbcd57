#pragma once

#include <span>
#include <vector>

#include "pool/heap/tracked_blocks.h"

namespace millpond::pool {

/// Where some live blocks of an arena's named streams lie, so that they can be allocated there
/// again. An arena keeps its bytes and its windows, so the places stay its own until it is
/// released.
class Checkpoint {
 public:
  struct Block {
    Address address;
    size_t size;
    Arena::StreamName stream;
    std::vector<Range> parts;
    AliasWindow* window;
    // For a slot.
    Range slab;
    unsigned size_class = 0;
    uint64_t slot = 0;
  };

  explicit Checkpoint(std::shared_ptr<Arena> arena) : arena_(std::move(arena)) {}

  /// Throws std::bad_alloc.
  void add(Address address, const TrackedBlock& block);

  [[nodiscard]] const std::vector<Block>& blocks() const { return blocks_; }

  /// Allocates them all, or fails if any of their bytes is not free in the arena. Makes no driver
  /// call. Throws std::bad_alloc, having allocated none.
  Error restore(BlockMap& map, StreamCaches& caches, TrackedBlocks& tracked) const DEVICE_LOCKED;

 private:
  std::shared_ptr<Arena> arena_;
  std::vector<Block> blocks_;
};

}  // namespace millpond::pool
