#pragma once

#include <atomic>

#include "pool/units.h"

namespace millpond::pool {

/// The lowest addresses of the home range, kept for slabs. A slab outlives its blocks, so among the
/// large blocks it would split a hole for good, and no pass of a workload would repeat the last.
struct SlabZone {
  static constexpr size_t kSize = 64 * kMiB;

  /// 0 if the pool has no such zone.
  Address end = 0;
  /// While the zone can grow, a slab that finds no room in it goes to the slow path. After that it
  /// goes among the large blocks.
  std::atomic<bool> can_grow{false};
};

}  // namespace millpond::pool
