#include "plan/exact/part.h"

#include <numeric>
#include <tuple>

namespace millpond::plan::exact {
namespace {

void finish(Part& part) {
  Bytes grain = 0;
  for (const Box& box : part.boxes) {
    const Item& item = *box.item;
    grain = std::gcd(grain, item.fixed == kNoOffset ? item.alignment : item.fixed);
    part.free &= item.fixed == kNoOffset && item.alignment == 1;
  }
  part.grain = part.boxes.size() > 1 ? std::max(grain, Bytes{1}) : 1;
  for (uint32_t index = 0; index < part.boxes.size(); ++index) {
    Box& box = part.boxes[index];
    box.size = part.round_up(box.size);
    part.first_box.resize(box.life.begin + 1, index);
    if (box.item->fixed != kNoOffset) {
      part.fixed.push_back(index);
    }
  }
  part.first_box.resize(part.times + 1, static_cast<uint32_t>(part.boxes.size()));
}

}  // namespace

std::vector<Part> split_into_parts(const Instance& instance) {
  std::vector<const Item*> items;
  items.reserve(instance.items.size());
  for (const Item& item : instance.items) {
    items.push_back(&item);
  }
  std::stable_sort(items.begin(), items.end(), [](const Item* a, const Item* b) {
    return std::tie(a->begin, a->end, a->size) < std::tie(b->begin, b->end, b->size);
  });
  std::vector<Part> parts;
  Time begin = 0;
  Time end = 0;
  for (const Item* item : items) {
    if (item->begin >= end) {
      parts.emplace_back();
      begin = item->begin;
    }
    end = std::max(end, item->end);
    const Period life{static_cast<uint32_t>(item->begin - begin),
                      static_cast<uint32_t>(item->end - begin)};
    parts.back().boxes.push_back({life, item->size, item});
    parts.back().times = static_cast<uint32_t>(end - begin);
  }
  std::for_each(parts.begin(), parts.end(), finish);
  return parts;
}

}  // namespace millpond::plan::exact
