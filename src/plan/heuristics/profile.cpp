#include "plan/heuristics/profile.h"

#include <algorithm>

namespace millpond::plan {

Profile outline_of(const Instance& instance, const Offsets& offsets,
                   std::span<const uint32_t> items) {
  const auto leaves = static_cast<size_t>(instance.times);
  Profile tree(2 * leaves);
  for (const uint32_t index : items) {
    const Item& item = instance.items[index];
    const Bytes top = offsets[index] + item.size;
    for_nodes_of(leaves, item.begin, item.end,
                 [&](size_t node) { tree[node] = std::max(tree[node], top); });
  }
  for (size_t node = 2; node < tree.size(); ++node) {
    tree[node] = std::max(tree[node], tree[node / 2]);
  }
  return {tree.begin() + instance.times, tree.end()};
}

std::vector<Bytes> peaks_of(const Instance& instance, const Profile& profile,
                            std::span<const uint32_t> items) {
  const size_t leaves = profile.size();
  Profile tree(leaves);
  tree.insert(tree.end(), profile.begin(), profile.end());
  for (size_t node = leaves - 1; node != 0; --node) {
    tree[node] = std::max(tree[2 * node], tree[2 * node + 1]);
  }
  std::vector<Bytes> peaks;
  peaks.reserve(items.size());
  for (const uint32_t index : items) {
    Bytes peak = 0;
    for_nodes_of(leaves, instance.items[index].begin, instance.items[index].end,
                 [&](size_t node) { peak = std::max(peak, tree[node]); });
    peaks.push_back(peak);
  }
  return peaks;
}

}  // namespace millpond::plan
