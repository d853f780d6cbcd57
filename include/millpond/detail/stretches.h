#pragma once

// Sets of addresses.

#include <algorithm>
#include <cstdint>
#include <vector>

namespace millpond::detail {

struct Stretch {
  uintptr_t start = 0;
  uintptr_t end = 0;
};

/// In order, and no two touch.
using Stretches = std::vector<Stretch>;

/// Takes them in any order.
inline Stretches unite(std::vector<Stretch> parts) {
  std::sort(parts.begin(), parts.end(), [](Stretch a, Stretch b) { return a.start < b.start; });
  Stretches united;
  for (const Stretch part : parts) {
    if (united.empty() || united.back().end < part.start) {
      united.push_back(part);
    }
    united.back().end = std::max(united.back().end, part.end);
  }
  return united;
}

inline Stretches subtract(const Stretches& whole, const Stretches& taken) {
  Stretches rest;
  auto next = taken.begin();
  for (Stretch left : whole) {
    for (; next != taken.end() && next->start < left.end; ++next) {
      if (left.start < next->start) {
        rest.push_back({left.start, next->start});
      }
      left.start = std::max(left.start, next->end);
      if (next->end > left.end) {
        break;
      }
    }
    if (left.start < left.end) {
      rest.push_back(left);
    }
  }
  return rest;
}

inline bool covers(const Stretches& whole, Stretch part) {
  const auto found = std::partition_point(whole.begin(), whole.end(),
                                          [=](Stretch each) { return each.end < part.end; });
  return found != whole.end() && found->start <= part.start;
}

}  // namespace millpond::detail
