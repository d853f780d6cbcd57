#pragma once

#include <algorithm>
#include <array>
#include <atomic>

#include "pool/units.h"

namespace millpond::pool {

/// The parts of the home range that blocks of different sizes grow into. A page goes back only
/// whole, so a block that lives long should share one only with blocks like itself.
///
/// Zone 0 is for small blocks and slabs. Its pages are one granule each unless a loader says
/// otherwise, and they go nowhere else while it can grow. A larger block grows its own zone, but
/// takes a hole in any.
class Zones {
 public:
  /// The largest block of each zone but the last.
  static constexpr std::array kBounds{kMaxSmallBlock, 4 * kMiB, 16 * kMiB};
  static constexpr size_t kCount = kBounds.size() + 1;

  /// Which blocks go to the slow path when they find no room in the small zone.
  enum class Apart : uint8_t { kNone, kSlabs, kAllSmall };

  /// Each zone but the last has `stride` bytes of `home`. An empty range is a heap with no zones.
  Zones(Range home, size_t stride)
      : home_(home), stride_(stride), apart_(home.empty() ? Apart::kNone : Apart::kAllSmall) {}

  static size_t of_size(size_t size) {
    return static_cast<size_t>(std::ranges::lower_bound(kBounds, size) - kBounds.begin());
  }
  [[nodiscard]] size_t of_address(Address address) const {
    return home_.empty() ? kCount - 1 : std::min((address - home_.start) / stride_, kCount - 1);
  }
  /// A granule is left out, so that no block spans two zones.
  [[nodiscard]] Range range(size_t zone) const {
    const Address start = home_.start + zone * stride_;
    return {start, zone + 1 < kCount ? start + stride_ - kGranule : home_.end};
  }
  /// 0 if there are no zones.
  [[nodiscard]] Address small_end() const { return home_.start + stride_; }

  /// Whether the address is in the last of several zones, whose pages are the large ones.
  [[nodiscard]] bool has_large_pages(Address address) const {
    return stride_ != 0 && address >= home_.start + kBounds.size() * stride_;
  }

  [[nodiscard]] bool keeps_apart(bool is_slab) const {
    return apart_.load(std::memory_order_relaxed) >= (is_slab ? Apart::kSlabs : Apart::kAllSmall);
  }
  void keep_apart(Apart apart) {
    apart_.store(home_.empty() ? Apart::kNone : apart, std::memory_order_relaxed);
  }

 private:
  const Range home_;
  const size_t stride_;
  std::atomic<Apart> apart_;
};

}  // namespace millpond::pool
