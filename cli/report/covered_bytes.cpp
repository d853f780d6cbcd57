#include "cli/report/covered_bytes.h"

#include <algorithm>
#include <utility>

namespace millpond::cli {
namespace {

/// The length of a changing union of ranges, as a segment tree over the spans between `edges`.
class Cover {
 public:
  explicit Cover(std::vector<size_t> edges) : edges_(std::move(edges)), nodes_(4 * edges_.size()) {}

  void change(const Area& area, int by) { change(area, by, 1, 0, edges_.size() - 1); }
  [[nodiscard]] size_t bytes() const { return nodes_[1].bytes; }

 private:
  struct Node {
    /// Of its whole span at once.
    int covers = 0;
    size_t bytes = 0;
  };

  // NOLINTNEXTLINE(misc-no-recursion): as deep as the logarithm of the edges.
  void change(const Area& area, int by, size_t node, size_t first, size_t last) {
    const size_t top = area.offset + area.size;
    if (top <= edges_[first] || edges_[last] <= area.offset) {
      return;
    }
    if (area.offset <= edges_[first] && edges_[last] <= top) {
      nodes_[node].covers += by;
    } else {
      change(area, by, 2 * node, first, (first + last) / 2);
      change(area, by, 2 * node + 1, (first + last) / 2, last);
    }
    const size_t below = last - first > 1 ? nodes_[2 * node].bytes + nodes_[2 * node + 1].bytes : 0;
    nodes_[node].bytes = nodes_[node].covers > 0 ? edges_[last] - edges_[first] : below;
  }

  std::vector<size_t> edges_;
  std::vector<Node> nodes_;
};

}  // namespace

std::vector<size_t> covered_bytes(const std::vector<Area>& areas, size_t steps) {
  struct Change {
    size_t step;
    const Area* area;
    int by;
  };
  std::vector<Change> changes;
  std::vector<size_t> edges{0};
  for (const Area& area : areas) {
    if (area.size != 0 && area.begin != area.end) {
      changes.insert(changes.end(), {{area.begin, &area, 1}, {area.end, &area, -1}});
      edges.insert(edges.end(), {area.offset, area.offset + area.size});
    }
  }
  std::sort(changes.begin(), changes.end(),
            [](const Change& a, const Change& b) { return a.step < b.step; });
  std::sort(edges.begin(), edges.end());
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());

  Cover cover(std::move(edges));
  std::vector<size_t> bytes(steps);
  auto next = changes.begin();
  for (size_t step = 0; step < steps; ++step) {
    for (; next != changes.end() && next->step == step; ++next) {
      cover.change(*next->area, next->by);
    }
    bytes[step] = cover.bytes();
  }
  return bytes;
}

}  // namespace millpond::cli
