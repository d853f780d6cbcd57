#pragma once

#include <cstdint>
#include <vector>

#include "plan/heuristics/profile.h"

namespace millpond::plan {

/// What puts an item early in an order.
enum class Merit : uint8_t {
  Size,
  Area,
  /// Like area, but a time counts for much more the nearer its load is to the peak.
  Crowding,
  Lifetime,
  EarlyBegin,
  LateEnd,
  Alignment,
};

/// How `Merit::Crowding` is reckoned.
struct Crowding {
  /// A time weighs its load over the peak, squared this often.
  int squarings = 3;
  /// Size counts for less than weight, as it is the long lives that are hard to place late.
  int size_sixteenths = 10;
};

/// What doubling an item's crowded lifetime adds to its score.
inline constexpr Bytes kDoubling = Bytes{1} << 16;

/// A stable sort, greatest key first, in linear time. There is a key for each place in `items`.
void sort_by_falling_keys(ItemList& items, const std::vector<Bytes>& keys);

/// The same, with `key(item)`.
template <typename Key>
void sort_by_falling(ItemList& items, Key key) {
  std::vector<Bytes> keys;
  keys.reserve(items.size());
  for (const uint32_t index : items) {
    keys.push_back(key(index));
  }
  sort_by_falling_keys(items, keys);
}

/// `Merit::Crowding` for each item, on a logarithmic scale.
std::vector<Bytes> crowding_scores(const Instance& instance, Crowding crowding = {});

/// Stable. Ties go to the larger or the longer lived.
void sort_by_merit(const Instance& instance, ItemList& items, Merit merit, Crowding crowding = {});

}  // namespace millpond::plan
