#pragma once

#include <functional>

#include "plan/budget.h"
#include "plan/strategy.h"

namespace millpond::plan {

/// What is known about an instance.
struct Knowledge {
  std::shared_ptr<const Solution> best;
  Bytes lower_bound = 0;

  /// Whether there is nothing left to look for.
  [[nodiscard]] bool settles(std::optional<Bytes> goal) const {
    return best->height <= std::max(lower_bound, goal.value_or(0)) || (goal && lower_bound > *goal);
  }
};

/// Gives every strategy turns, on several threads, until `known` settles the goal or `ticks` of the
/// budget are used. `keep_going` runs on the calling thread. Throws std::bad_alloc.
void run_portfolio(const Instance& instance, std::optional<Bytes> goal, Ticks ticks, Budget& budget,
                   Knowledge& known, const std::function<bool(const Knowledge&)>& keep_going);

}  // namespace millpond::plan
