#pragma once

#include <atomic>

#include "pool/units.h"

namespace millpond::pool {

/// The lowest addresses of the home range, kept for slabs. A slab outlives its blocks, so among the
/// large blocks it would split a hole for good, and no pass of a workload would repeat the last.
class SlabZone {
 public:
  static constexpr size_t kSize = 64 * kMiB;

  /// An `end` of 0 means that the heap has no such zone.
  explicit SlabZone(Address end) : end_(end), can_grow_(end != 0) {}

  [[nodiscard]] Address end() const { return end_; }
  /// While the zone can grow, a slab that finds no room in it goes to the slow path. After that it
  /// goes among the large blocks.
  [[nodiscard]] bool can_grow() const { return can_grow_.load(std::memory_order_relaxed); }
  void set_can_grow(bool can_grow) { can_grow_.store(can_grow, std::memory_order_relaxed); }

 private:
  const Address end_;
  std::atomic<bool> can_grow_;
};

}  // namespace millpond::pool
