#include "plan/heuristics/cone.h"

#include <algorithm>

#include "plan/heuristics/orders.h"

namespace millpond::plan {

bool TimeSet::meets(const Item& item) const {
  const auto next = begin_by_end_.upper_bound(item.begin);
  return next != begin_by_end_.end() && next->second < item.end;
}

void TimeSet::add(Time begin, Time end) {
  auto next = begin_by_end_.upper_bound(begin);
  if (next != begin_by_end_.end() && next->second <= begin && end <= next->first) {
    return;
  }
  for (; next != begin_by_end_.end() && next->second < end; next = begin_by_end_.erase(next)) {
    begin = std::min(begin, next->second);
    end = std::max(end, next->first);
  }
  begin_by_end_.emplace_hint(next, end, begin);
}

std::vector<bool> cones_under(const Instance& instance, const Offsets& offsets, ItemList candidates,
                              Bytes summit) {
  TimeSet covered;
  for (const uint32_t index : candidates) {
    if (offsets[index] + instance.items[index].size > summit) {
      covered.add(instance.items[index].begin, instance.items[index].end);
    }
  }
  sort_by_falling(candidates, [&](uint32_t index) { return -offsets[index]; });
  std::vector<bool> marked(offsets.size());
  for (const uint32_t index : candidates) {
    if (covered.meets(instance.items[index])) {
      covered.add(instance.items[index].begin, instance.items[index].end);
      marked[index] = true;
    }
  }
  return marked;
}

}  // namespace millpond::plan
