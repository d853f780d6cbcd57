#include <algorithm>
#include <numeric>

#include "plan/canonical.h"
#include "plan/heuristics/builder.h"
#include "plan/heuristics/orders.h"
#include "plan/strategy.h"

namespace millpond::plan {
namespace {

constexpr size_t kFewestItems = 4;
constexpr size_t kMostItems = 8192;
constexpr Ticks kTicksPerSlice = 2000;
constexpr Ticks kShortTurn = 200'000;
/// With no gain in this long, the subsets are probably of no use.
constexpr Ticks kPatience = 50'000'000;

Canonical instance_of(const Instance& whole, std::span<const uint32_t> items) {
  Units all;
  for (const uint32_t index : items) {
    const Item& item = whole.items[index];
    all.units.push_back({.size = item.size,
                         .alignment = item.alignment,
                         .fixed = item.fixed,
                         .first_patch = all.patches.size(),
                         .patch_count = item.slice_count});
    for (const Slice& slice : whole.slices_of(item)) {
      all.patches.push_back({slice.begin, slice.end, slice.low, slice.high});
    }
  }
  ItemList every(items.size());
  std::iota(every.begin(), every.end(), 0U);
  return make_canonical(all, every);
}

/// The search for the smallest packing of some items. Heights are in the whole instance's terms.
class Subset {
 public:
  Subset(const Instance& whole, std::span<const uint32_t> items)
      : items_(items), canonical_(instance_of(whole, items)), bound_(canonical_.lower_bound) {
    keep(first_plan(canonical_.instance));
    add_heuristics(canonical_.instance, strategies_);
    add_exact_searches(canonical_.instance, strategies_);
    add_order_search(canonical_.instance, strategies_);
  }

  [[nodiscard]] Bytes bound() const { return bound_ * canonical_.scale; }
  [[nodiscard]] Bytes height() const { return best_->height * canonical_.scale; }
  [[nodiscard]] size_t slices() const { return canonical_.instance.slices.size(); }

  /// Gives the next strategy a short turn, and returns its work. No height below `floor` matters.
  Ticks search(Bytes floor, const Turn& outer) {
    std::unique_ptr<Strategy>& strategy = strategies_[next_++ % strategies_.size()];
    if (strategy == nullptr) {
      return 1;
    }
    const Bytes least = std::max(bound_, floor / canonical_.scale);
    Turn turn{best_, least, outer.goal ? std::optional(least) : std::nullopt, kShortTurn,
              outer.stop};
    if (!strategy->take_turn(turn)) {
      strategy.reset();
    }
    if (turn.found) {
      keep(std::move(*turn.found));
    }
    // A strategy repeats the floor that it was told, which it has not proved.
    bound_ = turn.proved_bound > least ? turn.proved_bound : bound_;
    return turn.spent.value_or(turn.ticks) + 1;
  }

  void write_offsets(Offsets& offsets) const {
    for (size_t item = 0; item < best_->offsets.size(); ++item) {
      offsets[items_[canonical_.unit_of[item]]] = best_->offsets[item] * canonical_.scale;
    }
  }

 private:
  void keep(Offsets offsets) {
    const Bytes height = height_of(canonical_.instance, offsets);
    if (best_ == nullptr || height < best_->height) {
      best_ = std::make_shared<Solution>(Solution{std::move(offsets), height});
    }
  }

  const std::span<const uint32_t> items_;
  const Canonical canonical_;
  Bytes bound_;
  std::shared_ptr<const Solution> best_;
  Strategies strategies_;
  size_t next_ = 0;
};

/// No plan is lower than the best for some of its items. Where a few large ones cannot be packed
/// tightly, a proof of that is quick for them alone, and out of reach among all the small ones. So
/// this solves ever more of the largest items.
class LargestFirst final : public Strategy {
 public:
  explicit LargestFirst(const Instance& instance) : instance_(instance) {}

  bool take_turn(Turn& turn) override {
    const Ticks before = worked_;
    turn.proved_bound = turn.lower_bound;
    bool goes_on = subset_ || take_more();
    while (goes_on && worked_ - before < turn.ticks && !turn.stopped()) {
      if (subset_->bound() > turn.proved_bound) {
        turn.proved_bound = subset_->bound();
        last_gain_ = worked_;
        has_gained_ = true;
      }
      const Bytes floor = std::max(turn.proved_bound, turn.goal.value_or(0));
      if (turn.proved_bound >= turn.best->height || floor > turn.goal.value_or(floor)) {
        break;
      }
      if (subset_->height() > floor) {
        worked_ += subset_->search(floor, turn);
        continue;
      }
      // A plan is not kept unless the turn ends with it.
      const bool ends_turn = has_gained_;
      turn.found = ends_turn ? complete(turn) : std::nullopt;
      goes_on = take_more();
      if (ends_turn) {
        break;
      }
    }
    turn.spent = worked_ - before;
    return goes_on;
  }

  [[nodiscard]] unsigned share() const override {
    return worked_ - last_gain_ < kPatience ? 10 : 1;
  }

 private:
  // The fixed items come first, so that every packing of a subset leaves their places free.
  void rank_items() {
    order_.resize(instance_.items.size());
    std::iota(order_.begin(), order_.end(), 0U);
    sort_by_merit(instance_, order_, Merit::Size);
    const auto loose = std::stable_partition(order_.begin(), order_.end(), [&](uint32_t index) {
      return instance_.items[index].fixed != kNoOffset;
    });
    fixed_ = count_ = static_cast<size_t>(loose - order_.begin());
    worked_ += 100 * order_.size();
  }

  // Up to twice as many, as far as the steepest drop in size.
  bool take_more() {
    if (order_.empty()) {
      rank_items();
    }
    const size_t taken = std::max(count_ - fixed_, kFewestItems - 1);
    const size_t most = std::min({fixed_ + 2 * taken, order_.size() - 1, kMostItems});
    count_ = fixed_ + taken + 1 + taken / 8;
    const auto size_at = [&](size_t place) { return instance_.items[order_[place]].size; };
    // In about sixteenths of the last size taken.
    const auto next_share = [&](size_t count) {
      return size_at(count) / (size_at(count - 1) / 16 + 1);
    };
    count_ = std::max(std::min(count_, most), fixed_ + taken + 1);
    for (size_t count = count_; count <= most; ++count) {
      count_ = next_share(count) <= next_share(count_) ? count : count_;
    }
    subset_.reset();
    if (count_ <= most) {
      subset_.emplace(instance_, std::span(order_).first(count_));
      worked_ += kTicksPerSlice * subset_->slices();
    }
    return subset_.has_value();
  }

  // Fits the other items around the subset's packing.
  std::optional<Offsets> complete(const Turn& turn) {
    Offsets offsets(order_.size());
    subset_->write_offsets(offsets);
    const auto split = order_.begin() + static_cast<ptrdiff_t>(count_);
    Builder builder(instance_);
    builder.stop_on(turn.stop);
    builder.build(Method::Fit, {order_.begin(), split}, {split, order_.end()}, offsets);
    worked_ += builder.work();
    return builder.stopped() ? std::nullopt : std::optional(std::move(offsets));
  }

  const Instance& instance_;
  ItemList order_;
  size_t fixed_ = 0;
  /// The subset is the first so many of `order_`.
  size_t count_ = 0;
  std::optional<Subset> subset_;
  Ticks worked_ = 0;
  Ticks last_gain_ = 0;
  bool has_gained_ = false;
};

}  // namespace

void add_largest_first(const Instance& instance, Strategies& strategies) {
  if (instance.items.size() > kFewestItems) {
    strategies.push_back(std::make_unique<LargestFirst>(instance));
  }
}

}  // namespace millpond::plan
