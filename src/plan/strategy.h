#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "plan/instance.h"

namespace millpond::plan {

/// Work is counted in ticks of about a nanosecond, but never by a clock.
using Ticks = uint64_t;

struct Solution {
  Offsets offsets;
  Bytes height = 0;
};

/// What a strategy is told for one turn, and what it reports. Under a work budget the same turns
/// come in the same order on every machine, so a strategy must depend on nothing else: no clock, no
/// address, no floating point, no unstable sort with ties, no distribution from <random>.
struct Turn {
  /// The best plan so far. There always is one.
  std::shared_ptr<const Solution> best;
  /// No plan is lower than this.
  Bytes lower_bound = 0;
  /// If set, any plan of at most this height ends the search, and a higher one is of no use.
  std::optional<Bytes> goal;
  /// About how much to do before returning. Keep state between turns, rather than run far over.
  Ticks ticks = 0;
  /// Set when the search is over; return soon, with or without a result.
  const std::atomic<bool>* stop = nullptr;

  /// A valid plan, if the turn found one. It is kept only if it is lower than the best.
  std::optional<Offsets> found;
  /// Raise this to a height below which the turn has proved that there is no plan.
  Bytes proved_bound = 0;
  /// Set this if the turn did much more or less than `ticks`.
  std::optional<Ticks> spent;

  [[nodiscard]] bool stopped() const { return stop->load(std::memory_order_relaxed); }
};

/// One way to look for plans or proofs. Its turns never overlap, but may be on different threads.
/// It may throw std::bad_alloc. Making one must be cheap, as most problems end before its first
/// turn.
class Strategy {
 public:
  virtual ~Strategy() = default;

  /// False when it has nothing more to try.
  virtual bool take_turn(Turn& turn) = 0;

  /// Its share of the work beside the others, from 1. Asked after each turn.
  [[nodiscard]] virtual unsigned share() const { return 10; }
};

using Strategies = std::vector<std::unique_ptr<Strategy>>;

// Each of these borrows the instance, and looks at it to decide what to add.

/// A valid plan for any instance, in close to linear time. It uses the hints.
Offsets first_plan(const Instance& instance);

/// Heuristics and local improvement.
void add_heuristics(const Instance& instance, Strategies& strategies);

/// Exact search that builds packings from the bottom up.
void add_exact_searches(const Instance& instance, Strategies& strategies);

/// Bounds from the largest items alone, and plans that start from their best packing.
void add_largest_first(const Instance& instance, Strategies& strategies);

/// Exact search for small instances that are not all rectangles.
void add_order_search(const Instance& instance, Strategies& strategies);

}  // namespace millpond::plan
