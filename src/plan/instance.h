#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace millpond::plan {

using Bytes = int64_t;
/// Times are numbered densely from 0.
using Time = int32_t;
/// One for each item.
using Offsets = std::vector<Bytes>;

inline constexpr Bytes kNoOffset = -1;

/// The bytes `[low, high)` from an item's offset, over the times `[begin, end)`. Never empty.
struct Slice {
  Time begin = 0;
  Time end = 0;
  Bytes low = 0;
  Bytes high = 0;
};

/// A buffer with its aliases, placed as one. It has at least one slice, and its slices are disjoint
/// and sorted by `begin`.
struct Item {
  /// From the first slice to the last.
  Time begin = 0;
  Time end = 0;
  /// The arena reaches at least this far past the offset.
  Bytes size = 0;
  /// The offset is a multiple of this, which is any number from 1.
  Bytes alignment = 1;
  /// Fixed offsets never conflict with each other.
  Bytes fixed = kNoOffset;
  Bytes hint = kNoOffset;
  uint32_t first_slice = 0;
  uint32_t slice_count = 0;
};

/// The problem of one memory, as the strategies see it. It is canonical: the same whatever the
/// order of the buffers or the direction of time. Sizes, alignments and offsets have been divided
/// by their common factor, and no sum of them overflows.
struct Instance {
  /// Sorted by `begin`.
  std::vector<Item> items;
  std::vector<Slice> slices;
  Time times = 0;
  /// Every item is one slice of its whole size.
  bool rectangles = true;
  bool has_fixed = false;
  bool has_alignment = false;

  [[nodiscard]] std::span<const Slice> slices_of(const Item& item) const {
    return {slices.data() + item.first_slice, item.slice_count};
  }
};

/// The lowest allowed offset of the item at or above `offset`.
inline Bytes align_up(Bytes offset, const Item& item) {
  return item.alignment == 1 ? offset
                             : (offset + item.alignment - 1) / item.alignment * item.alignment;
}

/// The bytes that are live at each time.
std::vector<Bytes> load_by_time(const Instance& instance);

/// The arena that these offsets need.
Bytes height_of(const Instance& instance, const Offsets& offsets);

}  // namespace millpond::plan
