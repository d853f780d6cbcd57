#include "plan/heuristics/builder.h"

#include <algorithm>

#include "plan/heuristics/orders.h"

namespace millpond::plan {
namespace {

// Several times what model graphs need.
constexpr Ticks kFitTicksPerSlice = 5000;
constexpr Ticks kFitTicksAnyway = 200'000'000;

Time longest_life(const Instance& instance, std::span<const uint32_t> items) {
  Time longest = 1;
  for (const uint32_t index : items) {
    longest = std::max(longest, instance.items[index].end - instance.items[index].begin);
  }
  return longest;
}

}  // namespace

void Builder::stack(Method method, const ItemList& below, std::span<const uint32_t> order,
                    Offsets& offsets) {
  if (stopped()) {
    return;
  }
  if (!skyline_) {
    skyline_.emplace(instance_);
  }
  const Time reach = method == Method::Sweep ? longest_life(instance_, order) : instance_.times;
  skyline_->start(order, outline_of(instance_, offsets, below), reach);
  while (!stopped() && skyline_->place_next(offsets)) {
  }
}

void Builder::build(Method method, const ItemList& kept, const ItemList& order, Offsets& offsets) {
  if (method == Method::Fit) {
    fit(kept, order, offsets);
    return;
  }
  if (instance_.rectangles && !instance_.has_fixed) {
    stack(method, kept, order, offsets);
    return;
  }
  ItemList below = kept;
  std::erase_if(below, [&](uint32_t index) { return instance_.items[index].fixed != kNoOffset; });
  stack(method, below, order, offsets);
  ItemList upward = order;
  sort_by_falling(upward, [&](uint32_t index) { return -offsets[index]; });
  fit(kept, upward, offsets);
  if (fit_ran_out_ && !instance_.has_fixed) {
    // Boxes may do better than a fit that was cut short.
    Offsets boxes = offsets;
    stack(method, kept, order, boxes);
    if (height_of(instance_, boxes) < height_of(instance_, offsets)) {
      offsets = std::move(boxes);
    }
  }
}

void Builder::fit(const ItemList& kept, const ItemList& order, Offsets& offsets) {
  if (stopped()) {
    return;
  }
  if (!occupancy_) {
    occupancy_.emplace(instance_.times);
  }
  Occupancy& taken = *occupancy_;
  taken.clear();
  const Ticks limit = taken.work() + kFitTicksAnyway + kFitTicksPerSlice * instance_.slices.size();
  const auto may_go_on = [&] { return taken.work() < limit && !stopped(); };
  // From the bottom up, so that the lists of runs grow at their ends.
  ItemList placed = kept;
  sort_by_falling(placed, [&](uint32_t index) { return -offsets[index]; });
  for (size_t next = 0; next < placed.size() && may_go_on(); ++next) {
    taken.add(instance_.slices_of(instance_.items[placed[next]]), offsets[placed[next]]);
  }
  std::span rest(order);
  for (; !rest.empty() && may_go_on(); rest = rest.subspan(1)) {
    const Item& item = instance_.items[rest.front()];
    offsets[rest.front()] = taken.lowest_fit(item, instance_.slices_of(item));
    taken.add(instance_.slices_of(item), offsets[rest.front()]);
    placed.push_back(rest.front());
  }
  fit_ran_out_ = !rest.empty();
  if (fit_ran_out_) {
    stack(Method::Stack, placed, rest, offsets);
  }
}

Ticks Builder::work() const {
  return (skyline_ ? skyline_->work() : 0) + (occupancy_ ? occupancy_->work() : 0);
}

}  // namespace millpond::plan
