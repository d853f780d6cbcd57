#pragma once

#include "plan/heuristics/builder.h"
#include "plan/heuristics/dice.h"
#include "plan/heuristics/orders.h"

namespace millpond::plan {

/// Which items go ahead of the order of merit.
enum class Urgency : uint8_t {
  None,
  /// By the most that must be stacked at any time of their lives.
  ByNeed,
  /// Those that are live when that is nearly the target.
  NearlyFull,
  /// By the highest that the present plan gets in their lives.
  ByOutline,
  /// Those that end above the target.
  Protruding,
};

/// One way to place the upper part of a plan again.
struct Recipe {
  /// If empty, the highest items of the present plan go first, which turns them upside down.
  std::optional<Merit> merit;
  Urgency urgency = Urgency::None;
  Method method = Method::Stack;
  Crowding crowding;
  /// Items that end at or below this stay.
  Bytes cut = 0;
  /// If set, so do those outside the cones under what ends above this.
  std::optional<Bytes> summit;
  /// If set, each item moves in the order by up to its length over two to this power.
  std::optional<int> steadiness;
};

/// A valid plan, and the moves that change it.
class Repacker {
 public:
  Repacker(const Instance& instance, Dice& dice)
      : instance_(instance), dice_(dice), builder_(instance) {}

  [[nodiscard]] const Offsets& offsets() const { return offsets_; }
  [[nodiscard]] Builder& builder() { return builder_; }
  [[nodiscard]] Ticks work() const { return work_ + builder_.work(); }
  void adopt(const Offsets& offsets) { offsets_ = offsets; }

  /// The items above the cut fall into spells, which share no time. Each spell that passes the
  /// target is placed again, and keeps the result if it is no more than `tolerance` higher.
  void repack(const Recipe& recipe, Bytes target, Bytes tolerance);

  /// Stacks everything by score, keeping what is no higher, and then raises by chance the scores of
  /// the items that are live where the result was too high. Now and then the scores start again
  /// from `Merit::Crowding`.
  void learn(Bytes target);

 private:
  [[nodiscard]] Bytes top_of(uint32_t item) const {
    return offsets_[item] + instance_.items[item].size;
  }
  [[nodiscard]] Bytes height(std::span<const uint32_t> items, const Offsets& offsets) const;
  void split(const Recipe& recipe, Bytes target);
  [[nodiscard]] Profile need_by_time() const;
  [[nodiscard]] ItemList order_for(const Recipe& recipe, Bytes target);
  Offsets try_order(Method method, const ItemList& order, Bytes tolerance);
  void put_urgent_first(ItemList& order, Urgency urgency, Bytes target);

  const Instance& instance_;
  Dice& dice_;
  Builder builder_;
  Offsets offsets_;
  /// The items that the current move places, in order of time, and the others that they could meet.
  ItemList loose_;
  ItemList kept_;
  std::vector<Bytes> scores_;
  Ticks work_ = 0;
};

}  // namespace millpond::plan
