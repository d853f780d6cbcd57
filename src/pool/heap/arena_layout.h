#pragma once

#include <millpond/detail/arena_calls.h>

#include <map>
#include <vector>

#include "pool/heap/block_place.h"

namespace millpond::pool {

using millpond::detail::ArenaBlock;
using millpond::detail::ArenaSegment;

/// Gathers the stretches of addresses that a private pool holds. Calls may throw std::bad_alloc.
class ArenaLayout {
 public:
  void add_free_memory(const Arena& arena) DEVICE_LOCKED;
  /// A block with no place has outlived its arena, and holds only its own bytes.
  void add_block(const ArenaBlock& block, const std::optional<BlockPlace>& place);

  /// The neighbours of one stream make one segment.
  [[nodiscard]] std::vector<ArenaSegment> by_stream() const;
  /// Each of `pages`, which are in order and cover all that was added, makes one.
  [[nodiscard]] std::vector<ArenaSegment> by_page(const std::vector<Range>& pages) const;

 private:
  ArenaSegment& add(Range range, const Arena::StreamName& stream);

  std::map<Address, ArenaSegment> stretches_;
};

}  // namespace millpond::pool
