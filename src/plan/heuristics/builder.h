#pragma once

#include <atomic>
#include <optional>
#include <span>

#include "plan/heuristics/occupancy.h"
#include "plan/heuristics/profile.h"
#include "plan/heuristics/skyline.h"

namespace millpond::plan {

/// Completes plans. In each call the `kept` items have valid offsets and include the fixed ones,
/// and those of `order` are given theirs. After a stop the offsets are of no use.
class Builder {
 public:
  explicit Builder(const Instance& instance) : instance_(instance) {}

  void stop_on(const std::atomic<bool>* stop) { stop_ = stop; }

  /// On a skyline. That knows only boxes on a floor, so where there are shapes or fixed offsets it
  /// only decides the order for `fit`.
  void stack(const ItemList& kept, const ItemList& order, Offsets& offsets);

  /// Puts each item in turn at the lowest place that is free. That can take quadratic time, so past
  /// an allowance the rest go on top.
  void fit(const ItemList& kept, const ItemList& order, Offsets& offsets);

  [[nodiscard]] bool stopped() const {
    return stop_ != nullptr && stop_->load(std::memory_order_relaxed);
  }
  /// Whether the last `fit` passed its allowance.
  [[nodiscard]] bool fit_ran_out() const { return fit_ran_out_; }
  [[nodiscard]] Ticks work() const;

 private:
  void put_on_top(const ItemList& below, std::span<const uint32_t> order, Offsets& offsets);

  const Instance& instance_;
  const std::atomic<bool>* stop_ = nullptr;
  std::optional<Skyline> skyline_;
  std::optional<Occupancy> occupancy_;
  bool fit_ran_out_ = false;
};

}  // namespace millpond::plan
