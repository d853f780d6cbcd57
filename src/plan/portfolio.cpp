#include "plan/portfolio.h"

#include <thread>
#include <utility>

#include "core/cores.h"
#include "core/locks.h"

namespace millpond::plan {
namespace {

using Clock = Budget::Clock;

// Short turns first, so that an easy instance soon meets the strategy that solves it.
constexpr Ticks kShortestTurn = 500'000;
constexpr Ticks kLongestTurn = 40'000'000;
constexpr unsigned kUsualShare = 10;
// As divisors of the bound, and of the time allowed.
constexpr Bytes kCloseEnough = 1000;
constexpr Ticks kStallShare = 10;

/// Against the clock, a free thread takes the strategy that is furthest behind its share, and
/// results count at once. Under a work budget, all take a turn from the same knowledge and the
/// results count in a fixed order, so that neither timing nor the number of threads shows in the
/// outcome.
class Portfolio {
 public:
  Portfolio(const Instance& instance, std::optional<Bytes> goal, Ticks ticks, bool in_rounds,
            Knowledge& known)
      : instance_(instance), goal_(goal), allowed_(ticks), in_rounds_(in_rounds), known_(known) {
    Strategies strategies;
    add_heuristics(instance, strategies);
    add_exact_searches(instance, strategies);
    add_order_search(instance, strategies);
    add_largest_first(instance, strategies);
    for (std::unique_ptr<Strategy>& strategy : strategies) {
      const unsigned share = strategy->share();
      players_.push_back({.strategy = std::move(strategy), .share = share});
    }
    stop_ = players_.empty();
  }

  [[nodiscard]] size_t size() {
    const Locked locked(mutex_);
    return players_.size();
  }
  [[nodiscard]] Ticks worked() {
    const Locked locked(mutex_);
    return worked_;
  }

  /// Takes turns until the search is over; `between` runs unlocked before each.
  template <typename Between>
  void work(Between between) {
    const Locked locked(mutex_);
    while (!stop_) {
      if (Player* player = next_player()) {
        play(*player);
        changed_.notify_all();
        const Unlocked unlocked(mutex_);
        between();
      } else {
        changed_.wait(mutex_);
      }
    }
  }

  /// Waits for up to `longest`, and returns what is known; empty once the search is over.
  std::optional<Knowledge> watch(Ticks longest) {
    const Locked locked(mutex_);
    const bool over =
        over_.wait_for(mutex_, std::chrono::nanoseconds(longest), [&] { return stop_.load(); });
    return over ? std::nullopt : std::optional(known_);
  }

  void stop() {
    const Locked locked(mutex_);
    end();
  }

 private:
  struct Player {
    std::unique_ptr<Strategy> strategy;
    unsigned share = kUsualShare;
    Ticks spent = 0;
    /// `spent`, as if every share were the usual one.
    Ticks standing = 0;
    bool busy = false;
    bool played = false;
    bool retired = false;
    Turn turn;
  };

  void end() MILLPOND_REQUIRES(mutex_) {
    stop_ = true;
    changed_.notify_all();
    over_.notify_all();
  }

  Player* next_player() MILLPOND_REQUIRES(mutex_) {
    Player* next = nullptr;
    for (Player& player : players_) {
      if (!player.busy && !player.played && !player.retired &&
          (next == nullptr || player.standing < next->standing)) {
        next = &player;
      }
    }
    return next;
  }

  // Lets go of the mutex for the turn itself, while the player is busy and so this thread's alone.
  void play(Player& player) MILLPOND_REQUIRES(mutex_) {
    const Ticks length = std::clamp((in_rounds_ ? worked_ / players_.size() : player.spent) / 4,
                                    kShortestTurn, kLongestTurn);
    player.turn = {known_.best, known_.lower_bound, goal_,
                   in_rounds_ ? length * player.share / kUsualShare : length, &stop_};
    player.busy = true;
    mutex_.unlock();
    const Clock::time_point start = Clock::now();
    bool retires = true;
    std::shared_ptr<const Solution> found;
    try {
      retires = !player.strategy->take_turn(player.turn);
      if (player.turn.found) {
        const Bytes height = height_of(instance_, *player.turn.found);
        found = std::make_shared<Solution>(Solution{std::move(*player.turn.found), height});
      }
    } catch (const std::bad_alloc&) {
      // The plan so far is still good, and the other strategies may need less.
      retires = true;
    }
    player.turn.best = std::move(found);
    const auto took = static_cast<Ticks>(std::chrono::nanoseconds(Clock::now() - start).count());
    const Ticks spent = in_rounds_ ? player.turn.spent.value_or(player.turn.ticks) + 1 : took;
    const unsigned share = retires ? 1 : std::max(player.strategy->share(), 1U);
    if (retires) {
      player.strategy.reset();
    }

    mutex_.lock();
    player.spent += spent;
    player.standing += spent * kUsualShare / player.share;
    player.share = share;
    player.retired = retires;
    player.busy = false;
    player.played = true;
    if (!in_rounds_ || stop_ ||
        std::all_of(players_.begin(), players_.end(),
                    [](const Player& each) { return each.played || each.retired; })) {
      count_results();
    }
  }

  // A plan often reaches the bound of the live bytes in the end. One that was searched for leaves
  // out the small items, and the last gap to it is seldom closed.
  [[nodiscard]] bool is_all_but_proved() const MILLPOND_REQUIRES(mutex_) {
    return !goal_ && has_raised_bound_ &&
           known_.best->height - known_.lower_bound <= known_.lower_bound / kCloseEnough &&
           worked_ - last_gain_ >= allowed_ / kStallShare;
  }

  void count_results() MILLPOND_REQUIRES(mutex_) {
    const std::pair before(known_.lower_bound, known_.best->height);
    worked_ = 0;
    bool anyone_left = false;
    for (Player& player : players_) {
      if (std::exchange(player.played, false)) {
        const std::shared_ptr<const Solution> found = std::move(player.turn.best);
        if (found != nullptr && found->height < known_.best->height) {
          known_.best = found;
        }
        known_.lower_bound = std::max(known_.lower_bound, player.turn.proved_bound);
      }
      worked_ += player.spent;
      anyone_left |= !player.retired;
    }
    has_raised_bound_ |= known_.lower_bound != before.first;
    last_gain_ =
        before != std::pair(known_.lower_bound, known_.best->height) ? worked_ : last_gain_;
    if (!anyone_left || known_.settles(goal_) || is_all_but_proved() ||
        (in_rounds_ && worked_ >= allowed_)) {
      end();
    }
  }

  const Instance& instance_;
  const std::optional<Bytes> goal_;
  const Ticks allowed_;
  const bool in_rounds_;
  Mutex mutex_{LockRank::kLastMutex};
  Knowledge& known_ MILLPOND_GUARDED_BY(mutex_);
  std::vector<Player> players_ MILLPOND_GUARDED_BY(mutex_);
  Ticks worked_ MILLPOND_GUARDED_BY(mutex_) = 0;
  Ticks last_gain_ MILLPOND_GUARDED_BY(mutex_) = 0;
  bool has_raised_bound_ MILLPOND_GUARDED_BY(mutex_) = false;
  Condition changed_;
  Condition over_;
  std::atomic<bool> stop_{false};
};

}  // namespace

void run_portfolio(const Instance& instance, std::optional<Bytes> goal, Ticks ticks, Budget& budget,
                   Knowledge& known, const std::function<bool(const Knowledge&)>& keep_going) {
  if (known.settles(goal) || ticks == 0 || !keep_going(known)) {
    return;
  }
  const Ticks reserve = budget.left() - std::min(ticks, budget.left());
  Portfolio portfolio(instance, goal, ticks, budget.is_reproducible(), known);
  const auto time_left = [&] {
    return budget.is_reproducible() ? Budget::kReportInterval
                                    : budget.left() - std::min(reserve, budget.left());
  };
  // Waits for up to `longest`, and ends the search if its time is up or the caller says so.
  const auto supervise = [&](Ticks longest) {
    const std::optional<Knowledge> now = portfolio.watch(std::min(longest, time_left()));
    if (now && (time_left() == 0 || !keep_going(*now))) {
      portfolio.stop();
    }
    return now.has_value();
  };
  {
    const size_t wanted = budget.options().threads != 0 ? budget.options().threads : usable_cores();
    std::vector<std::jthread> threads;
    const size_t count = std::min(wanted, portfolio.size());
    threads.reserve(count);
    try {
      while (threads.size() < count) {
        threads.emplace_back([&] { portfolio.work([] {}); });
      }
    } catch (const std::exception&) {
      if (threads.empty()) {
        portfolio.work([&] { supervise(0); });
      }
    }
    while (supervise(Budget::kReportInterval)) {
    }
  }
  budget.charge(portfolio.worked());
}

}  // namespace millpond::plan
