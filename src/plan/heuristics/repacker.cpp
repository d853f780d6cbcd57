#include "plan/heuristics/repacker.h"

#include <algorithm>
#include <numeric>

#include "plan/heuristics/cone.h"

namespace millpond::plan {
namespace {

constexpr Ticks kMoveTicks = 2000;
constexpr Ticks kItemTicks = 30;
constexpr Ticks kLooseItemTicks = 100;
constexpr int kLessonsRemembered = 16;
constexpr Bytes kMostBlame = kDoubling * 3 / 2;

// Calls `visit` with each spell of the items, which are in order of `begin`, and with its times.
template <typename Visit>
void for_spells(const Instance& instance, std::span<const uint32_t> items, Visit visit) {
  while (!items.empty()) {
    Time end = instance.items[items.front()].end;
    size_t count = 1;
    for (; count < items.size() && instance.items[items[count]].begin < end; ++count) {
      end = std::max(end, instance.items[items[count]].end);
    }
    visit(items.first(count), instance.items[items.front()].begin, end);
    items = items.subspan(count);
  }
}

}  // namespace

Bytes Repacker::height(std::span<const uint32_t> items, const Offsets& offsets) const {
  Bytes highest = 0;
  for (const uint32_t index : items) {
    highest = std::max(highest, offsets[index] + instance_.items[index].size);
  }
  return highest;
}

void Repacker::split(const Recipe& recipe, Bytes target) {
  kept_.clear();
  loose_.clear();
  // In order of `begin`, as the items of a canonical instance are.
  ItemList above;
  for (uint32_t index = 0; index < offsets_.size(); ++index) {
    (top_of(index) > recipe.cut && instance_.items[index].fixed == kNoOffset ? above : kept_)
        .push_back(index);
  }
  if (recipe.summit) {
    const std::vector<bool> in_cone = cones_under(instance_, offsets_, above, *recipe.summit);
    const auto outside = std::stable_partition(above.begin(), above.end(),
                                               [&](uint32_t index) { return in_cone[index]; });
    kept_.insert(kept_.end(), outside, above.end());
    work_ += kItemTicks * above.size();
    above.erase(outside, above.end());
  }
  for_spells(instance_, above, [&](std::span<const uint32_t> spell, Time, Time) {
    if (height(spell, offsets_) > target) {
      loose_.insert(loose_.end(), spell.begin(), spell.end());
    }
  });
  TimeSet loose_times;
  for_spells(instance_, loose_,
             [&](std::span<const uint32_t>, Time begin, Time end) { loose_times.add(begin, end); });
  std::erase_if(kept_, [&](uint32_t index) { return !loose_times.meets(instance_.items[index]); });
  work_ += kMoveTicks + kItemTicks * offsets_.size() + kLooseItemTicks * loose_.size();
}

Profile Repacker::need_by_time() const {
  Profile change(static_cast<size_t>(instance_.times) + 1);
  for (const uint32_t index : loose_) {
    for (const Slice& slice : instance_.slices_of(instance_.items[index])) {
      change[static_cast<size_t>(slice.begin)] += slice.high - slice.low;
      change[static_cast<size_t>(slice.end)] -= slice.high - slice.low;
    }
  }
  Profile need = outline_of(instance_, offsets_, kept_);
  Bytes load = 0;
  for (size_t time = 0; time < need.size(); ++time) {
    load += change[time];
    need[time] += load;
  }
  return need;
}

void Repacker::put_urgent_first(ItemList& order, Urgency urgency, Bytes target) {
  if (urgency == Urgency::Protruding) {
    sort_by_falling(order, [&](uint32_t index) { return top_of(index) > target ? 1 : 0; });
    return;
  }
  const Profile profile =
      urgency == Urgency::ByOutline ? outline_of(instance_, offsets_, loose_) : need_by_time();
  std::vector<Bytes> peaks = peaks_of(instance_, profile, order);
  if (urgency == Urgency::NearlyFull) {
    const Bytes nearly = target - (target >> (2 + dice_.below(9)));
    for (Bytes& peak : peaks) {
      peak = peak >= nearly ? 1 : 0;
    }
  }
  if (!builder_.stopped()) {
    sort_by_falling_keys(order, peaks);
  }
}

ItemList Repacker::order_for(const Recipe& recipe, Bytes target) {
  ItemList order = loose_;
  if (recipe.merit) {
    sort_by_merit(instance_, order, *recipe.merit, recipe.crowding);
  } else {
    sort_by_falling(order, [&](uint32_t index) { return top_of(index); });
  }
  if (recipe.steadiness && !builder_.stopped()) {
    const Bytes reach = static_cast<Bytes>(order.size() >> *recipe.steadiness) + 3;
    Bytes place = 0;
    sort_by_falling(order, [&](uint32_t) { return dice_.below(reach) - ++place; });
  }
  if (recipe.urgency != Urgency::None && !builder_.stopped()) {
    put_urgent_first(order, recipe.urgency, target);
  }
  return order;
}

// Returns the plan that was tried, whatever was kept of it.
Offsets Repacker::try_order(Method method, const ItemList& order, Bytes tolerance) {
  Offsets trial = offsets_;
  builder_.build(method, kept_, order, trial);
  for_spells(instance_, loose_, [&](std::span<const uint32_t> spell, Time, Time) {
    if (!builder_.stopped() && height(spell, trial) - height(spell, offsets_) <= tolerance) {
      for (const uint32_t index : spell) {
        offsets_[index] = trial[index];
      }
    }
  });
  return trial;
}

void Repacker::repack(const Recipe& recipe, Bytes target, Bytes tolerance) {
  split(recipe, target);
  if (!loose_.empty() && !builder_.stopped()) {
    try_order(recipe.method, order_for(recipe, target), tolerance);
  }
}

void Repacker::learn(Bytes target) {
  if (scores_.empty() || dice_.one_in(kLessonsRemembered)) {
    scores_ = crowding_scores(instance_);
  }
  split({}, target);
  if (builder_.stopped()) {
    return;
  }
  ItemList order = loose_;
  sort_by_falling(order, [&](uint32_t index) { return scores_[index]; });
  const Offsets trial = try_order(Method::Stack, order, 0);
  if (builder_.stopped()) {
    return;
  }
  const Bytes too_high = std::midpoint(target, height(loose_, offsets_));
  const std::vector<Bytes> peaks =
      peaks_of(instance_, outline_of(instance_, trial, loose_), loose_);
  for (size_t place = 0; place < loose_.size(); ++place) {
    scores_[loose_[place]] += peaks[place] > too_high ? dice_.below(kMostBlame) : 0;
  }
}

}  // namespace millpond::plan
