#include "plan/heuristics/orders.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace millpond::plan {
namespace {

// A logarithm in fixed point, straight between powers of two.
Bytes rough_log(Bytes value) {
  constexpr int kFractionBits = std::countr_zero(uint64_t{kDoubling});
  const auto bits = static_cast<uint64_t>(value);
  const int zeros = std::countl_zero(bits);
  return (Bytes{63 - zeros} << kFractionBits) +
         static_cast<Bytes>((bits << zeros << 1) >> (64 - kFractionBits));
}

}  // namespace

void sort_by_falling_keys(ItemList& items, const std::vector<Bytes>& keys) {
  if (items.empty()) {
    return;
  }
  struct Entry {
    uint64_t key;
    uint32_t item;
  };
  const Bytes greatest = *std::max_element(keys.begin(), keys.end());
  std::vector<Entry> entries(items.size());
  uint64_t used_bits = 0;
  for (size_t place = 0; place < items.size(); ++place) {
    entries[place] = {static_cast<uint64_t>(greatest - keys[place]), items[place]};
    used_bits |= entries[place].key;
  }
  const int digit_bits = std::clamp(64 - std::countl_zero(uint64_t{items.size()}), 4, 11);
  const uint64_t mask = (uint64_t{1} << digit_bits) - 1;
  std::vector<Entry> sorted(items.size());
  std::vector<uint32_t> starts;
  while (used_bits != 0) {
    const int shift = std::countr_zero(used_bits);
    used_bits &= ~(mask << shift);
    starts.assign(mask + 1, 0);
    for (const Entry& entry : entries) {
      ++starts[(entry.key >> shift) & mask];
    }
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), uint32_t{0});
    for (const Entry& entry : entries) {
      sorted[starts[(entry.key >> shift) & mask]++] = entry;
    }
    entries.swap(sorted);
  }
  std::transform(entries.begin(), entries.end(), items.begin(),
                 [](const Entry& entry) { return entry.item; });
}

std::vector<Bytes> crowding_scores(const Instance& instance, Crowding crowding) {
  constexpr int kWeightBits = 20;
  const Profile load = load_by_time(instance);
  const Bytes peak = *std::max_element(load.begin(), load.end());
  const int excess_bits =
      std::max(64 - std::countl_zero(static_cast<uint64_t>(peak)) - kWeightBits, 0);
  Profile weight_before{0};
  for (const Bytes bytes : load) {
    Bytes weight = (bytes >> excess_bits << kWeightBits) / (peak >> excess_bits);
    for (int round = 0; round < crowding.squarings; ++round) {
      weight = weight * weight >> kWeightBits;
    }
    weight_before.push_back(weight_before.back() + weight + 1);
  }
  std::vector<Bytes> scores;
  scores.reserve(instance.items.size());
  for (const Item& item : instance.items) {
    const Bytes weight = weight_before[static_cast<size_t>(item.end)] -
                         weight_before[static_cast<size_t>(item.begin)];
    scores.push_back(rough_log(weight) + rough_log(item.size) * crowding.size_sixteenths / 16);
  }
  return scores;
}

void sort_by_merit(const Instance& instance, ItemList& items, Merit merit, Crowding crowding) {
  const auto sort_by = [&](auto... scores) {
    (sort_by_falling(items, [&](uint32_t index) { return scores(instance.items[index]); }), ...);
  };
  const auto size = [](const Item& item) { return item.size; };
  const auto lifetime = [](const Item& item) { return item.end - item.begin; };
  // The last key decides first.
  switch (merit) {
    case Merit::Size:
      return sort_by(lifetime, size);
    case Merit::Area:
      return sort_by(
          [&](const Item& item) { return rough_log(item.size) + rough_log(lifetime(item)); });
    case Merit::Crowding:
      return sort_by_falling(items, [scores = crowding_scores(instance, crowding)](uint32_t index) {
        return scores[index];
      });
    case Merit::Lifetime:
      return sort_by(size, lifetime);
    case Merit::EarlyBegin:
      return sort_by(size, lifetime, [](const Item& item) { return -item.begin; });
    case Merit::LateEnd:
      return sort_by(size, lifetime, [](const Item& item) { return item.end; });
    case Merit::Alignment:
      return sort_by(size, lifetime, [](const Item& item) { return item.alignment; });
  }
}

}  // namespace millpond::plan
