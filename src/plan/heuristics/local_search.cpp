#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "plan/heuristics/repacker.h"
#include "plan/strategy.h"

namespace millpond::plan {
namespace {

// Up to here the exact search is the better bet, unless the heuristics come very close.
constexpr size_t kMostItemsForExactSearch = 3000;
constexpr unsigned kLowShare = 1;
constexpr size_t kTrialMoves = 32;
constexpr size_t kTrialMovesWhenClose = 1000;
constexpr Bytes kCloseDivisor = 100;
constexpr size_t kMovesBeforeKick = 300;

// Fitting a whole plan upside down never makes plain rectangles higher, often closes holes, and
// brings what was at the bottom within reach of the next cuts.
constexpr Recipe kFlip{.method = Method::Fit};

// Each of these is the best order for some kind of graph.
constexpr std::array kOpenings{
    Recipe{Merit::Lifetime, Urgency::None, Method::Sweep},
    Recipe{Merit::EarlyBegin, Urgency::ByNeed},
    Recipe{Merit::LateEnd, Urgency::ByNeed},
    Recipe{Merit::Size},
    Recipe{Merit::Lifetime, Urgency::ByNeed},
    Recipe{Merit::Size, Urgency::ByNeed},
    Recipe{Merit::EarlyBegin},
    Recipe{Merit::LateEnd},
    Recipe{Merit::Area},
    Recipe{Merit::Size, Urgency::None, Method::Fit},
};

/// Tries its part of the openings, and then random moves, which may keep the height as it is.
class LocalSearch final : public Strategy {
 public:
  LocalSearch(const Instance& instance, size_t index, size_t searches)
      : instance_(instance),
        next_opening_(index),
        searches_(searches),
        dice_(index),
        repacker_(instance, dice_),
        flip_is_due_(index == 0) {}

  bool take_turn(Turn& turn) override {
    repacker_.builder().stop_on(turn.stop);
    if (turn.best->height < record_) {
      repacker_.adopt(turn.best->offsets);
      record_ = height_ = turn.best->height;
      stale_moves_ = 0;
    }
    const Bytes target = std::max(turn.lower_bound, turn.goal.value_or(0));
    const Ticks before = repacker_.work();
    // A move cannot be split, so one that overruns is paid for by idling in the next turns.
    granted_ += turn.ticks;
    while (repacker_.work() < granted_ && record_ > target && !turn.stopped()) {
      move(target);
      if (height_ < record_) {
        record_ = height_;
        turn.found = repacker_.offsets();
      }
    }
    close_ = record_ - target <= target / kCloseDivisor;
    turn.spent = repacker_.work() - before;
    return true;
  }

  [[nodiscard]] unsigned share() const override {
    const bool promising = instance_.items.size() > kMostItemsForExactSearch ||
                           moves_ < (close_ ? kTrialMovesWhenClose : kTrialMoves);
    return promising ? Strategy::share() : kLowShare;
  }

 private:
  void move(Bytes target) {
    const bool flips = std::exchange(flip_is_due_, false);
    ++moves_;
    ++stale_moves_;
    if (flips) {
      repack(kFlip, target);
    } else if (next_opening_ < kOpenings.size()) {
      repack(kOpenings[std::exchange(next_opening_, next_opening_ + searches_)], target);
    } else if (dice_.one_in(4)) {
      if (dice_.one_in(16)) {
        repacker_.forget();
      }
      repacker_.learn(target);
    } else {
      repack(dice_.one_in(10) ? kFlip : random_recipe(target), target);
    }
    const Bytes previous = std::exchange(height_, height_of(instance_, repacker_.offsets()));
    if (height_ < previous) {
      stale_moves_ = 0;
      flip_is_due_ = !flips;
    }
  }

  void repack(Recipe recipe, Bytes target) {
    if (recipe.method == Method::Fit && repacker_.builder().fit_ran_out()) {
      recipe.method = Method::Stack;
    }
    // When nothing has helped for long, any result is kept, to get away from this plan.
    const bool kicks = stale_moves_ > kMovesBeforeKick;
    stale_moves_ = kicks ? 0 : stale_moves_;
    repacker_.repack(recipe, target, kicks ? height_ : 0);
  }

  Recipe random_recipe(Bytes target) {
    Recipe recipe;
    if (!dice_.one_in(6)) {
      const int merits = static_cast<int>(Merit::Alignment) + (instance_.has_alignment ? 1 : 0);
      recipe.merit = static_cast<Merit>(dice_.below(merits));
    }
    recipe.urgency = static_cast<Urgency>(dice_.below(static_cast<int>(Urgency::Protruding) + 1));
    if (dice_.one_in(10)) {
      recipe.method = Method::Fit;
    } else if (dice_.one_in(4)) {
      recipe.method = Method::Sweep;
    }
    if (!dice_.one_in(4)) {
      const Bytes depth = dice_.below(target);
      recipe.cut = target - (dice_.one_in(3) ? depth >> dice_.below(6) : depth);
    }
    if (dice_.one_in(2)) {
      recipe.steadiness = 1 + dice_.below(9);
    }
    return recipe;
  }

  const Instance& instance_;
  size_t next_opening_;
  const size_t searches_;
  Dice dice_;
  Repacker repacker_;
  /// Of the repacker's plan, and of the lowest that anyone is known to have found.
  Bytes height_ = 0;
  Bytes record_ = std::numeric_limits<Bytes>::max();
  bool flip_is_due_;
  bool close_ = false;
  size_t moves_ = 0;
  size_t stale_moves_ = 0;
  Ticks granted_ = 0;
};

}  // namespace

void add_heuristics(const Instance& instance, Strategies& strategies) {
  const size_t searches = instance.items.size() > kMostItemsForExactSearch ? 2 : 1;
  for (size_t index = 0; index < searches; ++index) {
    strategies.push_back(std::make_unique<LocalSearch>(instance, index, searches));
  }
}

}  // namespace millpond::plan
