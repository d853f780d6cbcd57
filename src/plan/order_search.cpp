#include <algorithm>

#include "plan/strategy.h"

namespace millpond::plan {
namespace {

constexpr size_t kMostSlices = 128;

/// Puts every item as low as the decisions so far allow, finds two slices that collide, and tries
/// each above the other. Every plan agrees with one of the two, whatever the shapes, so running out
/// of branches is a proof.
class OrderSearch final : public Strategy {
 public:
  explicit OrderSearch(const Instance& instance) : instance_(instance) {}

  bool take_turn(Turn& turn) override {
    if (!started_) {
      start();
    }
    limit_ = std::min(limit_, turn.goal.value_or(turn.best->height - 1));
    for (ticks_ = 0; ticks_ < turn.ticks && !turn.stopped();) {
      if (!settle()) {
        if (!backtrack()) {
          turn.proved_bound = limit_ + 1;
          return false;
        }
      } else if (const Pair* pair = lowest_collision()) {
        path_.push_back({pair, false, offsets_});
      } else {
        turn.found = offsets_;
        limit_ = height_of(instance_, offsets_) - 1;
      }
    }
    return true;
  }

 private:
  /// Slices of two items that are live together.
  struct Pair {
    size_t first_item;
    size_t second_item;
    Slice first;
    Slice second;
  };
  struct Decision {
    const Pair* pair;
    bool swapped;
    Offsets before;
  };

  void start() {
    started_ = true;
    const std::vector<Item>& items = instance_.items;
    for (size_t second = 0; second < items.size(); ++second) {
      offsets_.push_back(std::max(items[second].fixed, Bytes{0}));
      for (size_t first = 0; first < second; ++first) {
        for (const Slice& a : instance_.slices_of(items[first])) {
          for (const Slice& b : instance_.slices_of(items[second])) {
            if (a.begin < b.end && b.begin < a.end) {
              pairs_.push_back({first, second, a, b});
            }
          }
        }
      }
    }
  }

  // Raises the offsets until every decision holds. False if that passes the limit or moves a fixed
  // item; or if it goes on for so long that the decisions must form a rising cycle.
  bool settle() {
    for (size_t pass = 0; instance_.has_alignment || pass <= offsets_.size() + 1; ++pass) {
      ticks_ += 8 * (path_.size() + 1);
      bool raised = false;
      for (const Decision& decision : path_) {
        const Pair& pair = *decision.pair;
        const size_t upper = decision.swapped ? pair.first_item : pair.second_item;
        const Bytes lowest = decision.swapped
                                 ? offsets_[pair.second_item] + pair.second.high - pair.first.low
                                 : offsets_[pair.first_item] + pair.first.high - pair.second.low;
        const Item& item = instance_.items[upper];
        if (lowest > offsets_[upper]) {
          offsets_[upper] = align_up(lowest, item);
          raised = true;
          if (item.fixed != kNoOffset || offsets_[upper] > limit_ - item.size) {
            return false;
          }
        }
      }
      if (!raised) {
        return height_of(instance_, offsets_) <= limit_;
      }
      if (pass == offsets_.size() + 1 && instance_.has_alignment && rises_without_alignment()) {
        break;
      }
    }
    return false;
  }

  // With alignments a long climb may still end, but not if the bare sizes form a rising cycle.
  [[nodiscard]] bool rises_without_alignment() const {
    Offsets bare(offsets_.size());
    for (size_t pass = 0; pass <= bare.size(); ++pass) {
      bool raised = false;
      for (const auto& [pair, swapped, before] : path_) {
        Bytes& upper = bare[swapped ? pair->first_item : pair->second_item];
        const Bytes lowest = swapped ? bare[pair->second_item] + pair->second.high - pair->first.low
                                     : bare[pair->first_item] + pair->first.high - pair->second.low;
        if (lowest > limit_) {
          return true;
        }
        raised |= lowest > upper;
        upper = std::max(upper, lowest);
      }
      if (!raised) {
        return false;
      }
    }
    return true;
  }

  bool backtrack() {
    while (!path_.empty() && path_.back().swapped) {
      path_.pop_back();
    }
    if (!path_.empty()) {
      path_.back().swapped = true;
      offsets_ = path_.back().before;
    }
    return !path_.empty();
  }

  const Pair* lowest_collision() {
    ticks_ += 3 * pairs_.size() + 100;
    const Pair* lowest = nullptr;
    Bytes where = INT64_MAX;
    for (const Pair& pair : pairs_) {
      const Bytes a = offsets_[pair.first_item];
      const Bytes b = offsets_[pair.second_item];
      const Bytes low = std::max(a + pair.first.low, b + pair.second.low);
      if (low < std::min({a + pair.first.high, b + pair.second.high, where})) {
        lowest = &pair;
        where = low;
      }
    }
    return lowest;
  }

  const Instance& instance_;
  bool started_ = false;
  std::vector<Pair> pairs_;
  Offsets offsets_;
  std::vector<Decision> path_;
  /// Only plans of at most this height are of interest. It never rises.
  Bytes limit_ = INT64_MAX;
  Ticks ticks_ = 0;
};

}  // namespace

void add_order_search(const Instance& instance, Strategies& strategies) {
  if (!instance.rectangles && instance.slices.size() <= kMostSlices) {
    strategies.push_back(std::make_unique<OrderSearch>(instance));
  }
}

}  // namespace millpond::plan
