#include <algorithm>

#include "plan/heuristics/builder.h"
#include "plan/heuristics/hints.h"
#include "plan/heuristics/orders.h"
#include "plan/strategy.h"

namespace millpond::plan {
namespace {

// Past this a second opinion takes seconds, and is left to the search, which can be stopped.
constexpr size_t kMostSlicesToTryTwice = 100'000;

// Places the items that have no offset yet.
Solution complete(const Instance& instance, Offsets offsets, Builder& builder, Method method,
                  Merit merit) {
  ItemList kept;
  ItemList order;
  for (uint32_t index = 0; index < offsets.size(); ++index) {
    (offsets[index] == kNoOffset ? order : kept).push_back(index);
  }
  if (!order.empty()) {
    sort_by_merit(instance, order, merit);
    builder.build(method, kept, order, offsets);
  }
  const Bytes height = height_of(instance, offsets);
  return {std::move(offsets), height};
}

}  // namespace

Offsets first_plan(const Instance& instance) {
  Offsets fixed;
  bool has_hints = false;
  for (const Item& item : instance.items) {
    fixed.push_back(item.fixed);
    has_hints |= item.hint != kNoOffset;
  }
  Builder builder(instance);
  Solution best = complete(instance, fixed, builder, Method::Stack, Merit::Crowding);
  const auto try_fitting = [&](Offsets start) {
    Solution other = complete(instance, std::move(start), builder, Method::Fit, Merit::Size);
    if (other.height <= best.height) {
      best = std::move(other);
    }
  };
  const Profile load = load_by_time(instance);
  if (instance.slices.size() <= kMostSlicesToTryTwice &&
      std::find(load.begin(), load.end(), best.height) == load.end()) {
    try_fitting(std::move(fixed));
  }
  // Last, so that it wins a tie.
  if (has_hints) {
    try_fitting(usable_hints(instance, best.height));
  }
  return std::move(best.offsets);
}

}  // namespace millpond::plan
