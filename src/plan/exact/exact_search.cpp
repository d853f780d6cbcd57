#include <bit>
#include <numeric>

#include "plan/exact/descent.h"
#include "plan/strategy.h"

namespace millpond::plan {
namespace exact {
namespace {

constexpr size_t kMostSlices = 200'000;
/// One step may compare every item with every fixed one, and cannot be interrupted.
constexpr size_t kMostPairs = 20'000'000;
/// Bans are all of a descent that can grow faster than the part.
constexpr size_t kMostBans = 1'000'000;
/// From here on a single descent takes a good part of a second.
constexpr size_t kManyItems = 10'000;
constexpr Ticks kTicksBetweenChecks = 20'000;

/// 1, 1, 2, 1, 1, 2, 4, 1, ... from `index` 1: mostly short, yet in time as long as any proof.
uint64_t luby(uint64_t index) {
  while (!std::has_single_bit(index + 1)) {
    index -= std::bit_floor(index) - 1;
  }
  return (index + 1) / 2;
}

/// Restarts descents on the part that is highest in the best plan.
class ExactSearch final : public Strategy {
 public:
  enum class Aim {
    /// At the height that ends the search.
    Finish,
    /// Anywhere between the bound and the best plan, or the goal.
    Between,
  };

  ExactSearch(const Instance& instance, Aim aim, Bytes least_alignment)
      : instance_(instance),
        aim_(aim),
        least_alignment_(least_alignment),
        dice_(static_cast<uint64_t>(aim)) {}

  bool take_turn(Turn& turn) override {
    Ticks ticks = 0;
    adopt(turn.best, ticks);
    bound_ = std::max(bound_, turn.lower_bound);
    while (ticks < turn.ticks && !turn.stopped() && !finished(turn)) {
      if (!descent_ || descent_->height() < bound_ || descent_->height() >= heights_[part_]) {
        restart(turn, ticks);
      }
      const Descent::Outcome outcome = descent_->run(ticks, ticks + kTicksBetweenChecks);
      if (outcome == Descent::Outcome::Packed) {
        keep(descent_->offsets());
      } else if (outcome == Descent::Outcome::Impossible) {
        bound_ = descent_->height() + 1;
      } else if (descent_->dead_ends() < patience_ && descent_->ban_count() < kMostBans) {
        continue;
      }
      stride_ = outcome == Descent::Outcome::Impossible ? std::min(stride_, bound_ / 2) * 2 + 1 : 0;
      descent_.reset();
    }
    if (heights_[highest_] < turn.best->height) {
      turn.found = plan_;
    }
    // A refutation says nothing of smaller shapes or looser alignments than the boxes have.
    turn.proved_bound = instance_.rectangles && least_alignment_ == 1 ? bound_ : 0;
    turn.spent = ticks;
    return !finished(turn);
  }

  [[nodiscard]] unsigned share() const override {
    return instance_.items.size() < kManyItems ? 20 : 5;
  }

 private:
  [[nodiscard]] bool finished(const Turn& turn) const {
    return heights_[highest_] <= turn.goal.value_or(bound_) || bound_ > turn.goal.value_or(bound_);
  }

  [[nodiscard]] size_t item_of(const Box& box) const {
    return static_cast<size_t>(box.item - instance_.items.data());
  }

  // Takes from another plan each part that is lower there.
  void adopt(const std::shared_ptr<const Solution>& best, Ticks& ticks) {
    if (parts_.empty()) {
      parts_ = split_into_parts(instance_, least_alignment_);
      heights_.assign(parts_.size(), kEndless);
      plan_ = best->offsets;
      ticks += 60 * plan_.size();
    }
    if (best->height >= adopted_) {
      return;
    }
    adopted_ = best->height;
    ticks += 5 * plan_.size();
    for (size_t part = 0; part < parts_.size(); ++part) {
      take_if_lower(part, [&](const Box& box) { return best->offsets[item_of(box)]; });
    }
    find_highest();
  }

  void keep(const Offsets& offsets) {
    const Box* first = parts_[part_].boxes.data();
    take_if_lower(part_,
                  [&](const Box& box) { return offsets[static_cast<size_t>(&box - first)]; });
    find_highest();
  }

  template <typename OffsetOf>
  void take_if_lower(size_t part, OffsetOf offset_of) {
    Bytes height = 0;
    for (const Box& box : parts_[part].boxes) {
      height = std::max(height, offset_of(box) + box.item->size);
    }
    if (height < heights_[part]) {
      heights_[part] = height;
      for (const Box& box : parts_[part].boxes) {
        plan_[item_of(box)] = offset_of(box);
      }
    }
  }

  void find_highest() {
    highest_ =
        static_cast<size_t>(std::max_element(heights_.begin(), heights_.end()) - heights_.begin());
  }

  Bytes choose_height(const Turn& turn) {
    const Bytes most = turn.goal.value_or(heights_[part_] - 1);
    Bytes height = most;
    if (aim_ == Aim::Finish) {
      height = turn.goal.value_or(bound_ + std::min(stride_, most - bound_));
    } else if (const int halvings = dice_.below(6); halvings != 0) {
      // Small gains are the likeliest, and only failing to gain one byte proves the best plan.
      height -= (most - bound_) >> halvings;
    }
    // A whole number of grains is much easier to pack within than a little less.
    const Bytes rounded = round_up(height, parts_[part_].grain);
    return rounded <= most ? rounded : height;
  }

  void restart(const Turn& turn, Ticks& ticks) {
    descent_.reset();
    if (!guide_ || part_ != highest_) {
      part_ = highest_;
      guide_.emplace(parts_[part_], dice_.below(UINT64_MAX));
      restarts_ = 0;
    }
    const Part& part = parts_[part_];
    guide_->reshuffle();
    descent_.emplace(part, choose_height(turn), *guide_);
    patience_ = luby(++restarts_) * (50 + part.boxes.size() / 4);
    ticks += 1000 + 20 * (part.boxes.size() + part.times) + parts_.size();
  }

  const Instance& instance_;
  const Aim aim_;
  const Bytes least_alignment_;
  Dice dice_;
  std::vector<Part> parts_;
  /// The lowest packing known of each part, and its height. Parts share no time, so they mix.
  Offsets plan_;
  std::vector<Bytes> heights_;
  size_t highest_ = 0;
  /// The height of the last plan adopted.
  Bytes adopted_ = kEndless;
  /// The boxes have no packing lower than this.
  Bytes bound_ = 0;
  /// How far above the bound to aim. It doubles while heights keep being refuted.
  Bytes stride_ = 0;

  /// The part that the guide and the descent are for.
  size_t part_ = 0;
  std::optional<Guide> guide_;
  std::optional<Descent> descent_;
  uint64_t restarts_ = 0;
  /// The dead ends that the descent may meet.
  uint64_t patience_ = 0;
};

/// Where alignments differ, a common multiple that is still small beside the items; otherwise 1.
Bytes common_alignment(const Instance& instance) {
  Bytes largest = 0;
  for (const Item& item : instance.items) {
    largest = std::max(largest, item.size);
  }
  // Rounding every size up must not overflow their sum.
  const Bytes most = std::min(largest / 8, kEndless / 8 / std::ssize(instance.items));
  Bytes common = 1;
  bool differ = false;
  for (const Item& item : instance.items) {
    const Bytes factor = item.alignment / std::gcd(common, item.alignment);
    if (factor > most / common) {
      return 1;
    }
    common *= factor;
    differ |= item.alignment != instance.items.front().alignment;
  }
  return differ ? common : 1;
}

}  // namespace
}  // namespace exact

void add_exact_searches(const Instance& instance, Strategies& strategies) {
  using exact::ExactSearch;
  const auto fixed =
      static_cast<size_t>(std::count_if(instance.items.begin(), instance.items.end(),
                                        [](const Item& item) { return item.fixed != kNoOffset; }));
  if (instance.items.empty() || instance.slices.size() > exact::kMostSlices ||
      fixed * instance.items.size() > exact::kMostPairs) {
    return;
  }
  const auto add = [&](Bytes least_alignment) {
    for (const ExactSearch::Aim aim : {ExactSearch::Aim::Finish, ExactSearch::Aim::Between}) {
      strategies.push_back(std::make_unique<ExactSearch>(instance, aim, least_alignment));
    }
  };
  add(1);
  // One alignment for all wastes a little, but prunes far better than a mixture.
  if (const Bytes common = exact::common_alignment(instance); common != 1) {
    add(common);
  }
}

}  // namespace millpond::plan
