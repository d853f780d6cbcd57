#pragma once

#include <span>
#include <vector>

#include "plan/heuristics/waiting_items.h"

namespace millpond::plan {

/// Builds a plan from the bottom up. A valley of the outline takes the first item of an order that
/// lives within it, or else is filled to its lower rim. Each item counts as its bounding box.
class Skyline {
 public:
  explicit Skyline(const Instance& instance) : instance_(instance), waiting_(instance) {}

  /// Starts a plan for the items of `order`, on a floor with a height for each time. The order is
  /// borrowed until the plan is whole. A valley first offers only its earliest `reach` times.
  void start(std::span<const uint32_t> order, std::span<const Bytes> floor, Time reach);

  /// Places one more item; false if there was none left.
  bool place_next(Offsets& offsets);

  [[nodiscard]] Ticks work() const { return work_ + waiting_.work(); }

 private:
  /// A level stretch of the outline, which ends where the next begins.
  struct Ledge {
    Time begin;
    Bytes height;
  };

  std::optional<uint32_t> take_for_valley(Time begin, Time end);

  const Instance& instance_;
  WaitingItems waiting_;
  std::span<const uint32_t> order_;
  Time reach_ = 0;
  size_t unplaced_ = 0;
  /// The outline is cut in two. Heights fall all the way to the last of `left_`, and `right_` holds
  /// the rest backward; so the first rise is the rim of a valley.
  std::vector<Ledge> left_;
  std::vector<Ledge> right_;
  Ticks work_ = 0;
};

}  // namespace millpond::plan
