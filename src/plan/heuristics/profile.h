#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plan/instance.h"

namespace millpond::plan {

/// A height for each time.
using Profile = std::vector<Bytes>;
/// Indices into `Instance::items`.
using ItemList = std::vector<uint32_t>;

/// How high the items reach at each time, each counted as its bounding box.
Profile outline_of(const Instance& instance, const Offsets& offsets,
                   std::span<const uint32_t> items);

/// For each of `items`, the highest that the profile gets in its life.
std::vector<Bytes> peaks_of(const Instance& instance, const Profile& profile,
                            std::span<const uint32_t> items);

/// Calls `visit` with the fewest nodes that make up `[begin, end)`, in a binary tree whose root is
/// node 1 and whose node `leaves + t` is the time `t`.
template <typename Visit>
void for_nodes_of(size_t leaves, Time begin, Time end, Visit visit) {
  size_t left = leaves + static_cast<size_t>(begin);
  size_t right = leaves + static_cast<size_t>(end);
  for (; left < right; left /= 2, right /= 2) {
    if (left % 2 != 0) {
      visit(left++);
    }
    if (right % 2 != 0) {
      visit(--right);
    }
  }
}

}  // namespace millpond::plan
