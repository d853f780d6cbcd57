#pragma once

#include <algorithm>
#include <vector>

#include "plan/instance.h"

namespace millpond::plan::exact {

/// Above every height, and safe to subtract a height from.
inline constexpr Bytes kEndless = INT64_MAX;

inline Bytes round_up(Bytes bytes, Bytes step) {
  return step == 1 ? bytes : (bytes + step - 1) / step * step;
}

/// The times `[begin, end)` of a part.
struct Period {
  uint32_t begin = 0;
  uint32_t end = 0;

  [[nodiscard]] bool meets(Period other) const { return begin < other.end && other.begin < end; }
  [[nodiscard]] Period joined(Period other) const {
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
  friend bool operator==(Period, Period) = default;
};

/// The rectangle around an item.
struct Box {
  Period life;
  /// Rounded up to the part's grain.
  Bytes size = 0;
  /// The item's, or a multiple of it.
  Bytes alignment = 1;
  const Item* item = nullptr;

  /// The lowest offset that it may have from `level` up; endless if there is none.
  [[nodiscard]] Bytes next_offset(Bytes level) const {
    if (item->fixed != kNoOffset) {
      return item->fixed >= level ? item->fixed : kEndless;
    }
    return round_up(level, alignment);
  }
};

/// Boxes that share no time with any others, and so are packed by themselves.
struct Part {
  /// Sorted by begin, end and size.
  std::vector<Box> boxes;
  /// For each time, and one past the last: the first box that begins then or later.
  std::vector<uint32_t> first_box;
  /// The boxes that have a fixed offset.
  std::vector<uint32_t> fixed;
  uint32_t times = 0;
  /// Divides every offset that a box may have.
  Bytes grain = 1;
  /// Any box may be at any multiple of the grain.
  bool uniform = true;
};

/// The parts borrow the instance. `least_alignment` is 1, or a multiple of every item's.
std::vector<Part> split_into_parts(const Instance& instance, Bytes least_alignment);

}  // namespace millpond::plan::exact
