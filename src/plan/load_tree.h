#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "plan/units.h"

namespace millpond::plan {

/// The bytes live at each time, as units are added and taken away.
class LoadTree {
 public:
  /// For any of the patches in `all`.
  explicit LoadTree(const Units& all) {
    for (const Patch& patch : all.patches) {
      times_.push_back(patch.lower);
      times_.push_back(patch.upper);
    }
    std::sort(times_.begin(), times_.end());
    times_.erase(std::unique(times_.begin(), times_.end()), times_.end());
    leaves_ = std::bit_ceil(times_.size() + 1);
    nodes_.resize(2 * leaves_);
  }

  /// `sign` is 1 or -1.
  void add(std::span<const Patch> patches, Bytes sign) {
    for (const Patch& patch : patches) {
      change(patch.lower, sign * (patch.high - patch.low));
      change(patch.upper, sign * (patch.low - patch.high));
    }
  }

  [[nodiscard]] size_t peak() const { return static_cast<size_t>(nodes_[1].peak); }

 private:
  /// The changes under a node: their sum, and the highest sum of a prefix of them.
  struct Node {
    Bytes sum = 0;
    Bytes peak = 0;
  };

  void change(int64_t time, Bytes bytes) {
    const auto place = std::lower_bound(times_.begin(), times_.end(), time) - times_.begin();
    size_t node = leaves_ + static_cast<size_t>(place);
    nodes_[node].peak = nodes_[node].sum += bytes;
    for (node /= 2; node != 0; node /= 2) {
      const Node& left = nodes_[2 * node];
      const Node& right = nodes_[2 * node + 1];
      nodes_[node] = {left.sum + right.sum, std::max(left.peak, left.sum + right.peak)};
    }
  }

  std::vector<int64_t> times_;
  size_t leaves_ = 0;
  std::vector<Node> nodes_;
};

}  // namespace millpond::plan
