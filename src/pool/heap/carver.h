#pragma once

#include <array>
#include <span>
#include <vector>

#include "pool/heap/collector.h"
#include "pool/heap/request.h"
#include "pool/streams/locked_caches.h"

namespace millpond::pool {

/// The caches that may serve a request, locked: its own, its arena's, the idle one, and `other`.
class Sources {
 public:
  Sources(const Request& request, StreamCache& idle, StreamCache* other = nullptr) DEVICE_LOCKED
      : locked_(choose(request, idle, other)) {}

  [[nodiscard]] std::span<StreamCache* const> all() const { return locked_.all(); }
  [[nodiscard]] std::span<StreamCache* const> own() const { return all().first(1); }

 private:
  std::span<StreamCache* const> choose(const Request& request, StreamCache& idle,
                                       StreamCache* other) DEVICE_LOCKED;

  std::array<StreamCache*, 4> caches_{};
  LockedCaches locked_;
};

/// Makes a request's block out of free memory that is already there. It makes no driver call. The
/// caller holds the request's `Sources`. Each call returns the block or 0, and may throw
/// std::bad_alloc, losing nothing.
class Carver {
 public:
  Carver(BlockMap& map, const SlabZone& slab_zone, StreamCaches& caches, AliasWindows& windows,
         TrackedBlocks& tracked, const Collector& collector)
      : slab_zone_(slab_zone),
        caches_(caches),
        windows_(windows),
        tracked_(tracked),
        collector_(collector),
        holes_(map) {}

  /// From the first of `caches` that has room as it stands.
  Address from_one_cache(std::span<StreamCache* const> caches, Request& request) DEVICE_LOCKED;

  /// The holes for the next two calls.
  const Holes& gather(std::span<StreamCache* const> caches, size_t min_size,
                      std::span<const Range> gaps = {}) DEVICE_LOCKED;
  Address from_best_hole(Request& request) DEVICE_LOCKED;
  Address from_a_window(Request& request) DEVICE_LOCKED;

  /// For a block whose bytes the entry already has.
  void track(Address address, size_t size, TrackedBlocks::Live::node_type entry,
             const Request& request) DEVICE_LOCKED;

  /// How much more a stream may take from the idle cache.
  [[nodiscard]] size_t share_left(StreamCache& cache) const DEVICE_LOCKED;

 private:
  Address commit(Request& request, Place place) DEVICE_LOCKED;
  void refill(StreamCache& cache, Range block) DEVICE_LOCKED MILLPOND_REQUIRES(cache);

  const SlabZone& slab_zone_;
  StreamCaches& caches_;
  AliasWindows& windows_;
  TrackedBlocks& tracked_;
  const Collector& collector_;
  Holes holes_ DEVICE_GUARDED;
  std::vector<Range> parts_ DEVICE_GUARDED;
};

}  // namespace millpond::pool
