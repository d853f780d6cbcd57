#include "plan/heuristics/orders.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace millpond::plan {
namespace {

// A logarithm in fixed point, straight between powers of two.
Bytes rough_log(Bytes value) {
  constexpr int kFractionBits = 16;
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

Bytes score_of(const Instance& instance, const Item& item, Merit merit) {
  switch (merit) {
    case Merit::Size:
      return item.size;
    case Merit::Area:
      return rough_log(item.size) + rough_log(item.end - item.begin);
    case Merit::Lifetime:
      return item.end - item.begin;
    case Merit::EarlyBegin:
      return instance.times - item.begin;
    case Merit::LateEnd:
      return item.end;
    case Merit::Alignment:
      return item.alignment;
  }
  return 0;
}

void sort_by_merit(const Instance& instance, ItemList& items, Merit merit) {
  const auto sort_by = [&](Merit each) {
    sort_by_falling(
        items, [&](uint32_t index) { return score_of(instance, instance.items[index], each); });
  };
  if (merit != Merit::Size && merit != Merit::Area) {
    sort_by(Merit::Size);
  }
  if (merit != Merit::Lifetime && merit != Merit::Area) {
    sort_by(Merit::Lifetime);
  }
  sort_by(merit);
}

}  // namespace millpond::plan
