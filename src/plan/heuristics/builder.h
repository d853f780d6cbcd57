#pragma once

#include <atomic>
#include <optional>
#include <span>

#include "plan/heuristics/occupancy.h"
#include "plan/heuristics/profile.h"
#include "plan/heuristics/skyline.h"

namespace millpond::plan {

enum class Method : uint8_t {
  /// On a skyline. That knows only boxes on a floor, so where there are shapes or fixed offsets it
  /// only decides the order for `Fit`.
  Stack,
  /// The same, but each valley fills from its early end, which keeps the layers of a graph that
  /// repeats itself in step.
  Sweep,
  /// Each item in turn at the lowest place that is free. That can take quadratic time, so past an
  /// allowance the rest are stacked on top.
  Fit,
};

/// Completes plans, keeping its working memory from one to the next.
class Builder {
 public:
  explicit Builder(const Instance& instance) : instance_(instance) {}

  void stop_on(const std::atomic<bool>* stop) { stop_ = stop; }

  /// Gives offsets to the items of `order`, clear of the `kept` ones, which must be all the others
  /// that share a time with them. After a stop the offsets are of no use.
  void build(Method method, const ItemList& kept, const ItemList& order, Offsets& offsets);

  [[nodiscard]] bool stopped() const {
    return stop_ != nullptr && stop_->load(std::memory_order_relaxed);
  }
  /// Whether the last fit passed its allowance.
  [[nodiscard]] bool fit_ran_out() const { return fit_ran_out_; }
  [[nodiscard]] Ticks work() const;

 private:
  void stack(Method method, const ItemList& below, std::span<const uint32_t> order,
             Offsets& offsets);
  void fit(const ItemList& kept, const ItemList& order, Offsets& offsets);

  const Instance& instance_;
  const std::atomic<bool>* stop_ = nullptr;
  std::optional<Skyline> skyline_;
  std::optional<Occupancy> occupancy_;
  bool fit_ran_out_ = false;
};

}  // namespace millpond::plan
