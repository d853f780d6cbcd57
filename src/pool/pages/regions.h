#pragma once

#include <map>

#include "pool/pages/page_table.h"
#include "pool/streams/live_gauge.h"

namespace millpond::pool {

/// Addresses that one buffer has to itself, so that it can grow in place or be shared. Only
/// `Regions` writes one, and `range` never changes.
struct Region {
  Range range;
  /// What its owner may touch.
  size_t size = 0;
  /// Its pages in use cover this much, side by side from the start.
  size_t committed = 0;
  bool writable = true;
  /// Once its owner has gone: the streamless cache's epoch after which no work can be using it.
  Epoch closed_at = 0;
};

/// The regions of a heap. Nothing here waits, or looks at the limit. Calls may throw
/// std::bad_alloc, losing nothing.
class Regions {
 public:
  Regions(PageTable& pages, LiveGauge& heap_gauge, LiveGauge& device_gauge)
      : pages_(pages), heap_gauge_(heap_gauge), device_share_(device_gauge, count_) {}

  /// With no pages yet.
  Result<Region*> open(size_t capacity) DEVICE_LOCKED;

  /// Adds pages until `size` is covered. All or nothing.
  Error grow(Region& region, size_t size) DEVICE_LOCKED;
  /// Gives an empty region one page; see `PageTable::add_shared`.
  Error share(Region& region, size_t size, int& descriptor, bool writable) DEVICE_LOCKED;
  /// Whether `shrink` would give back a page.
  [[nodiscard]] bool has_pages_past(const Region& region, size_t size) const DEVICE_LOCKED;
  /// No work may be using those pages. The size is set even if one cannot be given back.
  Error shrink(Region& region, size_t size) DEVICE_LOCKED;

  void close(Region& region, Epoch epoch) DEVICE_LOCKED;
  /// Marks for release the pages of those closed up to `completed`. Makes no driver call.
  void disuse_closed(Epoch completed) DEVICE_LOCKED;
  /// Gives back all that is so marked, and the addresses of closed regions that have no page left.
  Error release_unused() DEVICE_LOCKED;

  /// The region whose addresses include this one, or null.
  [[nodiscard]] const Region* find(Address address) const DEVICE_LOCKED;

  [[nodiscard]] size_t live_bytes() const { return count_.live.load(std::memory_order_relaxed); }
  void set_counted_for_device(bool counted) DEVICE_LOCKED { device_share_.set_counted(counted); }

 private:
  void set_committed(Region& region, size_t bytes) DEVICE_LOCKED;
  void set_live(size_t bytes) DEVICE_LOCKED;

  PageTable& pages_;
  LiveGauge& heap_gauge_;
  std::map<Address, Region> regions_ DEVICE_GUARDED;
  /// Written under the mutex.
  LiveGauge::Count count_;
  LiveGauge::Share device_share_ DEVICE_GUARDED;
};

}  // namespace millpond::pool
