#include "plan/instance.h"

#include <algorithm>
#include <numeric>

namespace millpond::plan {

std::vector<Bytes> load_by_time(const Instance& instance) {
  std::vector<Bytes> load(static_cast<size_t>(instance.times) + 1);
  for (const Slice& slice : instance.slices) {
    load[static_cast<size_t>(slice.begin)] += slice.high - slice.low;
    load[static_cast<size_t>(slice.end)] -= slice.high - slice.low;
  }
  std::partial_sum(load.begin(), load.end(), load.begin());
  load.pop_back();
  return load;
}

Bytes height_of(const Instance& instance, const Offsets& offsets) {
  Bytes height = 0;
  for (size_t index = 0; index < offsets.size(); ++index) {
    height = std::max(height, offsets[index] + instance.items[index].size);
  }
  return height;
}

}  // namespace millpond::plan
