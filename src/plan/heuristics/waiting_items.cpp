#include "plan/heuristics/waiting_items.h"

#include <algorithm>
#include <bit>

namespace millpond::plan {
namespace {

constexpr Ticks kNodeTicks = 8;

struct Point {
  Time begin;
  Time end;
  uint32_t item;
};

// Orders the points as the leaves of a tree that halves them along their wider side.
void arrange(std::span<Point> points, size_t leaves) {
  if (points.size() < 2) {
    return;
  }
  const size_t half = std::min(leaves / 2, points.size());
  const auto spread = [&](Time Point::*side) {
    const auto [least, most] = std::minmax_element(
        points.begin(), points.end(), [&](Point a, Point b) { return a.*side < b.*side; });
    return (*most).*side - (*least).*side;
  };
  Time Point::*const side =
      spread(&Point::begin) >= spread(&Point::end) ? &Point::begin : &Point::end;
  const auto key = [&](Point point) { return (int64_t{point.*side} << 32) | point.item; };
  std::nth_element(points.begin(), points.begin() + static_cast<ptrdiff_t>(half), points.end(),
                   [&](Point a, Point b) { return key(a) < key(b); });
  arrange(points.first(half), leaves / 2);
  arrange(points.subspan(half), leaves / 2);
}

}  // namespace

WaitingItems::WaitingItems(const Instance& instance)
    : instance_(instance),
      leaves_(std::bit_ceil(instance.items.size())),
      leaf_of_item_(instance.items.size()) {
  std::vector<Point> points;
  points.reserve(instance.items.size());
  for (const Item& item : instance.items) {
    points.push_back({item.begin, item.end, static_cast<uint32_t>(points.size())});
  }
  arrange(points, leaves_);
  for (size_t place = 0; place < points.size(); ++place) {
    leaf_of_item_[points[place].item] = static_cast<uint32_t>(leaves_ + place);
  }
}

WaitingItems::Node WaitingItems::joined(size_t node) const {
  const Node& left = nodes_[2 * node];
  const Node& right = nodes_[2 * node + 1];
  const Node& first = left.rank < right.rank ? left : right;
  return {first.rank, first.begin, first.end, std::max(left.latest_begin, right.latest_begin),
          std::min(left.earliest_end, right.earliest_end)};
}

void WaitingItems::reset(std::span<const uint32_t> order) {
  nodes_.assign(2 * leaves_, {});
  leaf_of_rank_.resize(order.size());
  for (uint32_t rank = 0; rank < order.size(); ++rank) {
    const Item& item = instance_.items[order[rank]];
    leaf_of_rank_[rank] = leaf_of_item_[order[rank]];
    nodes_[leaf_of_rank_[rank]] = {rank, item.begin, item.end, item.begin, item.end};
  }
  for (size_t node = leaves_ - 1; node != 0; --node) {
    nodes_[node] = joined(node);
  }
  work_ += nodes_.size() * kNodeTicks;
}

void WaitingItems::search(size_t node, Time begin, Time end, uint32_t& first) {
  work_ += kNodeTicks;
  const Node& here = nodes_[node];
  if (here.rank >= first || here.latest_begin < begin || here.earliest_end > end) {
    return;
  }
  if (here.begin >= begin && here.end <= end) {
    first = here.rank;
    return;
  }
  const size_t likelier = 2 * node + (nodes_[2 * node].rank == here.rank ? 0 : 1);
  search(likelier, begin, end, first);
  search(likelier ^ 1, begin, end, first);
}

std::optional<uint32_t> WaitingItems::take_first_within(Time begin, Time end) {
  uint32_t first = kNone;
  search(1, begin, end, first);
  if (first == kNone) {
    return std::nullopt;
  }
  size_t node = leaf_of_rank_[first];
  nodes_[node] = {};
  for (node /= 2; node != 0; node /= 2) {
    const Node now = joined(node);
    if (now == nodes_[node]) {
      break;
    }
    nodes_[node] = now;
    work_ += kNodeTicks;
  }
  return first;
}

}  // namespace millpond::plan
