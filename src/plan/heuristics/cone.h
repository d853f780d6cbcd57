#pragma once

#include <map>
#include <vector>

#include "plan/heuristics/profile.h"

namespace millpond::plan {

/// A union of lifetimes.
class TimeSet {
 public:
  [[nodiscard]] bool meets(const Item& item) const;
  void add(Time begin, Time end);

 private:
  std::map<Time, Time> begin_by_end_;
};

/// Marks, of the `candidates`, those that share a time with one that ends above `summit`, and all
/// that rest on them. They can be lifted off the plan without moving the others.
std::vector<bool> cones_under(const Instance& instance, const Offsets& offsets, ItemList candidates,
                              Bytes summit);

}  // namespace millpond::plan
