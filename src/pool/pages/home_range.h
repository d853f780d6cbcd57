#pragma once

#include <optional>
#include <vector>

#include "pool/blocks/block_map.h"
#include "pool/blocks/slab_zone.h"
#include "pool/pages/page_table.h"

namespace millpond::pool {

/// The addresses at which a heap's blocks are at home: one large reserved range, or without virtual
/// memory its plain segments. It keeps the block map in step with the pages there. Calls may throw
/// std::bad_alloc, losing nothing.
class HomeRange {
 public:
  /// Reserves up to `span` times the device's bytes, and falls back to plain segments if that is 0
  /// or is refused.
  HomeRange(PageTable& pages, BlockMap& map, size_t span);
  ~HomeRange();
  HomeRange(const HomeRange&) = delete;
  HomeRange& operator=(const HomeRange&) = delete;

  [[nodiscard]] bool is_virtual() const { return !range_.empty(); }
  [[nodiscard]] const SlabZone& slab_zone() const { return slab_zone_; }

  /// The stretches outside the slab zone that have no page, in order. The last may be empty, and
  /// there are none without virtual memory.
  const std::vector<Range>& gaps() DEVICE_LOCKED;
  /// The first granule of the slab zone that has no page; empty if there is none.
  [[nodiscard]] Range slab_zone_gap() const DEVICE_LOCKED;
  /// Those in use, in order.
  [[nodiscard]] std::vector<Range> pages() const DEVICE_LOCKED;

  /// Fills the start of a gap with pages of `page_size`, the last perhaps smaller. All or nothing.
  Error add_pages(Range range, size_t page_size) DEVICE_LOCKED;
  /// A new segment's usable range.
  Result<Range> add_segment(size_t size, DeviceLock& lock) DEVICE_LOCKED;

  /// Marks whole idle pages, which no cache has, for `release_unused`. Makes no driver call.
  void disuse(Range pages) DEVICE_LOCKED;
  Error release_unused(Fences& fences, DeviceLock& lock) DEVICE_LOCKED;

 private:
  static Range reserve(PageTable& pages, size_t span);
  [[nodiscard]] Range addresses() const { return is_virtual() ? range_ : Range{0, UINTPTR_MAX}; }
  void update_slab_zone() DEVICE_LOCKED { slab_zone_.set_can_grow(!slab_zone_gap().empty()); }

  PageTable& pages_;
  BlockMap& map_;
  const Range range_;
  SlabZone slab_zone_;
  /// Empty when they must be found again.
  std::vector<Range> gaps_ DEVICE_GUARDED;
};

}  // namespace millpond::pool
