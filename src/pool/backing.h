#pragma once

#include <millpond/result.h>

#include <map>
#include <mutex>
#include <vector>

#include "backend/fences.h"
#include "pool/blocks/block_map.h"
#include "pool/blocks/slab_zone.h"
#include "pool/mapper.h"

namespace millpond::pool {

/// A pool's physical memory. With virtual memory, each page has one home in one large address
/// range; without, a page is a plain segment. The pool's mutex guards it.
class alignas(64) Backing {
 public:
  /// Reserves up to `span` times the device's bytes in addresses. Falls back to plain segments if
  /// `virtual_pages` is null or refuses.
  Backing(Pages& pages, VirtualPages* virtual_pages, size_t span, BlockMap& labels, Tally& parent);
  ~Backing();
  Backing(const Backing&) = delete;
  Backing& operator=(const Backing&) = delete;

  [[nodiscard]] VirtualPages* virtual_pages() const { return mapper.source; }
  [[nodiscard]] const PageMap& pages() const { return pages_; }
  [[nodiscard]] PageMap& pages() { return pages_; }
  /// Never changes. Empty without virtual memory.
  [[nodiscard]] Range range() const { return range_; }

  [[nodiscard]] const SlabZone& slab_zone() const { return slab_zone_; }

  /// The stretches outside the slab zone that have no page, in order. The last may be empty.
  [[nodiscard]] std::vector<Range> gaps() const;
  /// The first granule of the slab zone that has no page; empty if there is none.
  [[nodiscard]] Range slab_zone_gap() const;

  /// Fills part of a gap with pages of `page_size`, the last perhaps smaller. All or nothing.
  Error add_pages(Range range, size_t page_size);

  /// A new segment's usable range, of at least `size`.
  Result<Range> add_segment(size_t size);

  /// Undoes the addition of a range that no lane has had.
  void abandon(Range range);

  /// The whole pages inside `range`, which is backed.
  [[nodiscard]] Range whole_pages_in(Range range) const;
  /// The pages that `range` touches.
  [[nodiscard]] Range pages_around(Range range) const;

  /// Marks idle pages, which no lane has and no view maps, for `release_unused`.
  void disuse(Range pages);
  /// Lets go of the pool's mutex while it frees a segment, as that waits for the device; and so
  /// leaves segments for a later call while a capture is known.
  Error release_unused(std::unique_lock<std::mutex>& lock, Fences& fences);

  // Plain allocations for debug mode, counted as reserved but not as pages.
  Result<Address> allocate_plain(size_t size);
  Error free_plain(Range range);

  [[nodiscard]] size_t reserved() const { return mapper.tally.bytes(); }

  Mapper mapper;

 private:
  Error create_and_map(Range range, size_t page_size);

  Error release(Address address);
  void update_slab_zone();

  Pages& source_;
  BlockMap& labels_;
  Range range_;
  SlabZone slab_zone_;
  PageMap pages_;
};

}  // namespace millpond::pool
