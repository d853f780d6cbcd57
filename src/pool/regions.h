#pragma once

#include <map>

#include "pool/mapper.h"

namespace millpond::pool {

/// Addresses and pages that one buffer has to itself, so that it can grow in place or be shared.
struct Region {
  Range range;
  /// What its owner may touch. Its pages in use cover that, side by side from the start.
  size_t size = 0;
  bool writable = true;
  PageMap pages;
  /// Once its owner has gone: the quarantine's epoch after which no work can be using it.
  Epoch closed_at = 0;

  [[nodiscard]] size_t committed() const;
};

/// The regions of a pool. Nothing here waits, or looks at the limit. The pool's mutex guards it,
/// and calls may throw std::bad_alloc, losing nothing.
class Regions {
 public:
  Regions(VirtualPages* pages, Tally& parent) : mapper(pages, parent) {}

  /// With no pages yet.
  Result<Region*> open(size_t capacity);

  /// Adds pages until `size` is covered. All or nothing.
  Error grow(Region& region, size_t size);
  /// Gives an empty region one page; see `Mapper::attach_shared`.
  Error share(Region& region, size_t size, int& descriptor, bool writable);
  /// Whether `shrink` would give back a page.
  static bool has_pages_past(const Region& region, size_t size);
  /// No work may be using those pages. The size is set even if one cannot be given back.
  Error shrink(Region& region, size_t size);

  /// Removes a region that no work can be using; or, after a failure, leaves that to `reap`.
  Error remove(Region& region);
  /// Removes those closed up to `completed`.
  Error reap(Epoch completed);

  /// The region whose addresses include this one, or null.
  [[nodiscard]] const Region* find(Address address) const;
  [[nodiscard]] std::map<Address, Region>& all() { return regions_; }

  [[nodiscard]] size_t live_bytes() const { return live_; }
  void close(Region& region, Epoch epoch);

  Mapper mapper;

 private:
  Error add_pages(Region& region, Range range);
  Error release_unused(Region& region);

  std::map<Address, Region> regions_;
  size_t live_ = 0;
};

}  // namespace millpond::pool
