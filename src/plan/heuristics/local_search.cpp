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

// Of moves; the last two are random recipes with a low and a high cut.
enum Kind : uint8_t { Opening, Flip, Learning, Deep, Shallow };
// Of the work, for each kind.
constexpr std::array<Ticks, 5> kShares{6, 2, 2, 5, 2};
constexpr Ticks kFlipDelayPerItem = 1000;

/// Walks from the best plan by moves that leave it no higher.
class LocalSearch final : public Strategy {
 public:
  LocalSearch(const Instance& instance, size_t index, size_t searches)
      : instance_(instance),
        next_opening_(index),
        searches_(searches),
        dice_(index),
        repacker_(instance, dice_) {
    // All start from one plan, and would get the same from flipping it.
    standings_[Flip] = index * instance.items.size() * kFlipDelayPerItem;
  }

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
  // The kinds cost very different amounts on a large problem, so they take turns by work.
  void move(Bytes target) {
    const Kind first = next_opening_ < kOpenings.size() ? Opening : Flip;
    const auto behind = std::min_element(standings_.begin() + first, standings_.end());
    const auto kind = static_cast<Kind>(behind - standings_.begin());
    const Ticks before = repacker_.work();
    ++moves_;
    ++stale_moves_;
    if (kind == Opening) {
      repack(kOpenings[std::exchange(next_opening_, next_opening_ + searches_)], target);
    } else if (kind == Learning) {
      repacker_.learn(target);
    } else {
      repack(kind == Flip ? kFlip : random_recipe(kind, target), target);
    }
    *behind += (repacker_.work() - before) / kShares[kind];
    const Bytes previous = std::exchange(height_, height_of(instance_, repacker_.offsets()));
    if (height_ < previous) {
      stale_moves_ = 0;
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

  Recipe random_recipe(Kind kind, Bytes target) {
    Recipe recipe;
    // Crowding suits the most graphs, and is best left undisturbed.
    if (dice_.one_in(2)) {
      recipe.merit = Merit::Crowding;
      recipe.crowding = {1 + dice_.below(5), 3 + dice_.below(16)};
    } else {
      choose_any_order(recipe);
    }
    if (dice_.one_in(10)) {
      recipe.method = Method::Fit;
    } else if (dice_.one_in(4)) {
      recipe.method = Method::Sweep;
    }
    if (kind == Shallow) {
      recipe.cut = target - (dice_.below(target - target / 4) >> dice_.below(3));
    } else if (dice_.one_in(2)) {
      recipe.cut = dice_.below(target) / 3;
    }
    if (!dice_.one_in(6)) {
      recipe.summit = height_ - 1 - ((height_ - target) >> (2 + dice_.below(4)));
    }
    return recipe;
  }

  void choose_any_order(Recipe& recipe) {
    if (!dice_.one_in(6)) {
      const int merits = static_cast<int>(Merit::Alignment) + (instance_.has_alignment ? 1 : 0);
      recipe.merit = static_cast<Merit>(dice_.below(merits));
    }
    if (!dice_.one_in(3)) {
      recipe.urgency = static_cast<Urgency>(1 + dice_.below(static_cast<int>(Urgency::Protruding)));
    }
    if (dice_.one_in(3)) {
      recipe.steadiness = 1 + dice_.below(9);
    }
  }

  const Instance& instance_;
  size_t next_opening_;
  const size_t searches_;
  Dice dice_;
  Repacker repacker_;
  /// Of the repacker's plan, and of the lowest that anyone is known to have found.
  Bytes height_ = 0;
  Bytes record_ = std::numeric_limits<Bytes>::max();
  std::array<Ticks, kShares.size()> standings_{};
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
