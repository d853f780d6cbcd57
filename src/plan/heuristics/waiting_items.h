#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "plan/strategy.h"

namespace millpond::plan {

/// The items that are not yet placed, as points (begin, end) in a k-d tree.
class WaitingItems {
 public:
  explicit WaitingItems(const Instance& instance);

  /// From now on the items in `order` wait, and no others.
  void reset(std::span<const uint32_t> order);

  /// Removes the first item in the order that lives only within `[begin, end)`, and returns its
  /// place in the order.
  std::optional<uint32_t> take_first_within(Time begin, Time end);

  [[nodiscard]] Ticks work() const { return work_; }

 private:
  static constexpr uint32_t kNone = std::numeric_limits<uint32_t>::max();

  /// Of the waiting items under a node: the first, with its times, and the times nearest to
  /// fitting.
  struct Node {
    uint32_t rank = kNone;
    Time begin = 0;
    Time end = 0;
    Time latest_begin = -1;
    Time earliest_end = std::numeric_limits<Time>::max();

    friend bool operator==(const Node&, const Node&) = default;
  };

  [[nodiscard]] Node joined(size_t node) const;
  void search(size_t node, Time begin, Time end, uint32_t& first);

  const Instance& instance_;
  size_t leaves_;
  std::vector<Node> nodes_;
  std::vector<uint32_t> leaf_of_item_;
  std::vector<uint32_t> leaf_of_rank_;
  Ticks work_ = 0;
};

}  // namespace millpond::plan
