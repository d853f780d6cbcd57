#include "plan/heuristics/hints.h"

#include <algorithm>
#include <map>

namespace millpond::plan {
namespace {

struct Claim {
  Slice bytes;
  uint32_t item;
};

Bytes wish_of(const Item& item, Bytes height) {
  if (item.fixed != kNoOffset) {
    return item.fixed;
  }
  const bool usable =
      item.hint >= 0 && item.hint <= height - item.size && item.hint % item.alignment == 0;
  return usable ? item.hint : kNoOffset;
}

}  // namespace

Offsets usable_hints(const Instance& instance, Bytes height) {
  Offsets offsets;
  std::vector<Claim> claims;
  for (uint32_t index = 0; index < instance.items.size(); ++index) {
    const Item& item = instance.items[index];
    const Bytes offset = offsets.emplace_back(wish_of(item, height));
    for (const Slice& slice :
         offset == kNoOffset ? std::span<const Slice>() : instance.slices_of(item)) {
      claims.push_back({{slice.begin, slice.end, offset + slice.low, offset + slice.high}, index});
    }
  }
  std::stable_sort(claims.begin(), claims.end(),
                   [](const Claim& a, const Claim& b) { return a.bytes.begin < b.bytes.begin; });

  // Disjoint, and keyed by their upper ends. One that is over stays until another needs its bytes.
  std::map<Bytes, const Claim*> granted;
  for (const Claim& claim : claims) {
    auto rival = granted.upper_bound(claim.bytes.low);
    while (offsets[claim.item] != kNoOffset && rival != granted.end() &&
           rival->second->bytes.low < claim.bytes.high) {
      const Claim& earlier = *rival->second;
      if (earlier.bytes.end <= claim.bytes.begin || offsets[earlier.item] == kNoOffset) {
        rival = granted.erase(rival);
      } else {
        offsets[instance.items[claim.item].fixed == kNoOffset ? claim.item : earlier.item] =
            kNoOffset;
      }
    }
    if (offsets[claim.item] != kNoOffset) {
      granted.emplace_hint(rival, claim.bytes.high, &claim);
    }
  }
  return offsets;
}

}  // namespace millpond::plan
