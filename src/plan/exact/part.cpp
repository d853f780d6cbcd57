#include "plan/exact/part.h"

#include <numeric>
#include <tuple>

namespace millpond::plan::exact {
namespace {

void finish(Part& part) {
  Bytes grain = 0;
  for (const Box& box : part.boxes) {
    grain = std::gcd(grain, box.item->fixed == kNoOffset ? box.alignment : box.item->fixed);
  }
  part.grain = std::max(grain, Bytes{1});
  for (uint32_t index = 0; index < part.boxes.size(); ++index) {
    Box& box = part.boxes[index];
    box.size = round_up(box.size, part.grain);
    part.uniform &= box.item->fixed == kNoOffset && box.alignment == part.grain;
    part.first_box.resize(box.life.begin + 1, index);
    if (box.item->fixed != kNoOffset) {
      part.fixed.push_back(index);
    }
  }
  part.first_box.resize(part.times + 1, static_cast<uint32_t>(part.boxes.size()));
}

}  // namespace

std::vector<Part> split_into_parts(const Instance& instance, Bytes least_alignment) {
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
    parts.back().boxes.push_back(
        {life, item->size, std::max(item->alignment, least_alignment), item});
    parts.back().times = static_cast<uint32_t>(end - begin);
  }
  std::for_each(parts.begin(), parts.end(), finish);
  return parts;
}

}  // namespace millpond::plan::exact
