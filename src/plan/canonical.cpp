#include "plan/canonical.h"

#include <algorithm>
#include <compare>
#include <numeric>
#include <tuple>

namespace millpond::plan {
namespace {

// The largest step that loses no plan: it divides every size and fixed offset, and each alignment
// either divides it or is a multiple of it.
Bytes common_scale(const Units& all, std::span<const uint32_t> chosen) {
  Bytes scale = 0;
  for (const uint32_t index : chosen) {
    const Unit& unit = all.units[index];
    scale = std::gcd(std::gcd(scale, unit.size), std::max(unit.fixed, Bytes{0}));
    for (const Patch& patch : all.patches_of(unit)) {
      scale = std::gcd(std::gcd(scale, patch.low), patch.high);
    }
  }
  scale = std::max(scale, Bytes{1});
  // A whole pass at a time, so that the order of the units does not matter.
  for (Bytes next = scale;; scale = next) {
    for (const uint32_t index : chosen) {
      if (const Bytes alignment = all.units[index].alignment; scale % alignment != 0) {
        next = std::gcd(next, alignment);
      }
    }
    if (next == scale) {
      return scale;
    }
  }
}

// Keeps one time for each largest set of slices that are live together, which loses no conflict.
void number_times(Instance& instance, std::span<const Patch* const> patches) {
  struct Edge {
    int64_t time;
    uint32_t starts;
    uint32_t slice;
  };
  std::vector<Edge> edges;
  edges.reserve(2 * patches.size());
  for (uint32_t slice = 0; slice < patches.size(); ++slice) {
    edges.push_back({patches[slice]->lower, 1, slice});
    edges.push_back({patches[slice]->upper, 0, slice});
  }
  std::sort(edges.begin(), edges.end(), [](const Edge& a, const Edge& b) {
    return a.time != b.time ? a.time < b.time : a.starts < b.starts;
  });
  bool rising = false;
  for (const Edge& edge : edges) {
    instance.times += rising && edge.starts == 0 ? 1 : 0;
    rising = edge.starts != 0;
    Slice& slice = instance.slices[edge.slice];
    (rising ? slice.begin : slice.end) = instance.times;
  }
}

auto key_of(const Slice& slice) {
  return std::tuple(slice.begin, slice.end, slice.low, slice.high);
}

std::strong_ordering compare(const Instance& a, const Item& x, const Instance& b, const Item& y) {
  const auto key = [](const Item& item) {
    return std::tuple(item.begin, item.end, item.size, item.alignment, item.fixed, item.hint);
  };
  if (const std::strong_ordering order = key(x) <=> key(y); std::is_neq(order)) {
    return order;
  }
  const std::span<const Slice> first = a.slices_of(x);
  const std::span<const Slice> second = b.slices_of(y);
  return std::lexicographical_compare_three_way(
      first.begin(), first.end(), second.begin(), second.end(),
      [](const Slice& p, const Slice& q) { return key_of(p) <=> key_of(q); });
}

// Sorts each item's slices and then the items, with time running forward or backward.
Canonical in_order(Canonical from, bool backward) {
  Instance& source = from.instance;
  for (Slice& slice : backward ? std::span(source.slices) : std::span<Slice>()) {
    slice = {source.times - slice.end, source.times - slice.begin, slice.low, slice.high};
  }
  for (Item& item : source.items) {
    const std::span slices(source.slices.data() + item.first_slice, item.slice_count);
    std::sort(slices.begin(), slices.end(),
              [](const Slice& a, const Slice& b) { return key_of(a) < key_of(b); });
    item.begin = slices.front().begin;
    for (const Slice& slice : slices) {
      item.end = std::max(item.end, slice.end);
    }
  }
  // The start is kept beside the index, as it nearly always decides.
  std::vector<std::pair<Time, uint32_t>> order(source.items.size());
  for (uint32_t index = 0; index < order.size(); ++index) {
    order[index] = {source.items[index].begin, index};
  }
  std::sort(order.begin(), order.end(), [&](auto a, auto b) {
    if (a.first != b.first) {
      return a < b;
    }
    const auto sign = compare(source, source.items[a.second], source, source.items[b.second]);
    return std::is_neq(sign) ? std::is_lt(sign) : a < b;
  });

  std::vector<Item> items;
  std::vector<Slice> slices;
  std::vector<uint32_t> unit_of;
  items.reserve(order.size());
  slices.reserve(source.slices.size());
  for (const auto& [begin, index] : order) {
    const std::span<const Slice> own = source.slices_of(source.items[index]);
    items.push_back(source.items[index]);
    items.back().first_slice = static_cast<uint32_t>(slices.size());
    slices.insert(slices.end(), own.begin(), own.end());
    unit_of.push_back(from.unit_of[index]);
  }
  source.items = std::move(items);
  source.slices = std::move(slices);
  from.unit_of = std::move(unit_of);
  return from;
}

Canonical scale_down(const Units& all, std::span<const uint32_t> chosen) {
  Canonical made{.scale = common_scale(all, chosen)};
  Instance& instance = made.instance;
  const Bytes scale = made.scale;
  const auto scaled = [&](Bytes offset) { return offset == kNoOffset ? offset : offset / scale; };
  std::vector<const Patch*> patches;
  for (const uint32_t index : chosen) {
    const Unit& unit = all.units[index];
    made.lower_bound =
        std::max(made.lower_bound, (std::max(unit.fixed, Bytes{0}) + unit.size) / scale);
    if (unit.patch_count == 0) {
      continue;
    }
    const Item item{.size = unit.size / scale,
                    .alignment = std::max(unit.alignment / scale, Bytes{1}),
                    .fixed = scaled(unit.fixed),
                    .hint = scaled(unit.hint),
                    .first_slice = static_cast<uint32_t>(instance.slices.size()),
                    .slice_count = static_cast<uint32_t>(unit.patch_count)};
    for (const Patch& patch : all.patches_of(unit)) {
      patches.push_back(&patch);
      instance.slices.push_back({0, 0, patch.low / scale, patch.high / scale});
      instance.rectangles &= unit.patch_count == 1 && patch.high - patch.low == unit.size;
    }
    instance.has_fixed |= item.fixed != kNoOffset;
    instance.has_alignment |= item.alignment != 1;
    instance.items.push_back(item);
    made.unit_of.push_back(index);
  }
  number_times(instance, patches);
  for (const Bytes load : load_by_time(instance)) {
    made.lower_bound = std::max(made.lower_bound, load);
  }
  return made;
}

}  // namespace

Canonical make_canonical(const Units& all, std::span<const uint32_t> chosen) {
  Canonical unsorted = scale_down(all, chosen);
  Canonical forward = in_order(unsorted, false);
  Canonical backward = in_order(std::move(unsorted), true);
  const Instance& a = forward.instance;
  const Instance& b = backward.instance;
  const bool backward_is_less = std::is_lt(std::lexicographical_compare_three_way(
      b.items.begin(), b.items.end(), a.items.begin(), a.items.end(),
      [&](const Item& x, const Item& y) { return compare(b, x, a, y); }));
  return std::move(backward_is_less ? backward : forward);
}

}  // namespace millpond::plan
