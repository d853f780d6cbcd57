#include "plan/heuristics/skyline.h"

#include <algorithm>
#include <limits>

namespace millpond::plan {
namespace {

constexpr Bytes kWall = std::numeric_limits<Bytes>::max();
constexpr Ticks kValleyTicks = 30;

}  // namespace

void Skyline::start(std::span<const uint32_t> order, std::span<const Bytes> floor, Time reach) {
  waiting_.reset(order);
  order_ = order;
  reach_ = reach;
  unplaced_ = order.size();
  left_ = {{-1, kWall}};
  right_ = {{instance_.times, kWall}};
  for (Time time = instance_.times - 1; time >= 0; --time) {
    right_.push_back({time, floor[static_cast<size_t>(time)]});
  }
}

std::optional<uint32_t> Skyline::take_for_valley(Time begin, Time end) {
  for (Time reach = reach_; reach < end - begin; reach *= 2) {
    if (const std::optional<uint32_t> rank = waiting_.take_first_within(begin, begin + reach)) {
      return rank;
    }
  }
  return waiting_.take_first_within(begin, end);
}

bool Skyline::place_next(Offsets& offsets) {
  while (unplaced_ != 0) {
    work_ += kValleyTicks;
    for (; right_.back().height <= left_.back().height; right_.pop_back()) {
      if (right_.back().height < left_.back().height) {
        left_.push_back(right_.back());
      }
    }
    const Ledge valley = left_.back();
    const Ledge rim = right_.back();
    left_.pop_back();
    const std::optional<uint32_t> rank = take_for_valley(valley.begin, rim.begin);
    if (!rank) {
      right_.push_back({valley.begin, std::min(left_.back().height, rim.height)});
      continue;
    }
    const Item& item = instance_.items[order_[*rank]];
    const Bytes offset = offsets[order_[*rank]] = align_up(valley.height, item);
    if (item.end < rim.begin) {
      right_.push_back({item.end, valley.height});
    }
    right_.push_back({item.begin, offset + item.size});
    if (valley.begin < item.begin) {
      right_.push_back(valley);
    }
    --unplaced_;
    return true;
  }
  return false;
}

}  // namespace millpond::plan
