#include "plan/patch_union.h"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

namespace millpond::plan {
namespace {

/// The cells `[first, second)`. A cell lies between two neighbouring byte edges of the parts.
using Cells = std::pair<size_t, size_t>;

/// Which cells are covered, as a segment tree. At least the last is always bare.
class Cover {
 public:
  explicit Cover(size_t cells) : leaves_(std::bit_ceil(cells + 1)), nodes_(2 * leaves_) {}

  /// `sign` is 1, or -1 to undo an earlier call.
  void add(Cells cells, int sign) { add(cells, sign, 1, {0, leaves_}); }

  /// The first cell from `from` on that is so, or one past them all.
  [[nodiscard]] size_t next(size_t from, bool covered) const {
    return next(from, covered, 1, {0, leaves_});
  }

 private:
  struct Node {
    /// The parts that cover all its cells, and not all its parent's.
    int parts = 0;
    size_t covered = 0;
  };

  void add(Cells cells, int sign, size_t node, Cells own) {
    if (cells.second <= own.first || own.second <= cells.first) {
      return;
    }
    if (cells.first <= own.first && own.second <= cells.second) {
      nodes_[node].parts += sign;
    } else {
      const size_t middle = (own.first + own.second) / 2;
      add(cells, sign, 2 * node, {own.first, middle});
      add(cells, sign, 2 * node + 1, {middle, own.second});
    }
    nodes_[node].covered = nodes_[node].parts > 0 ? own.second - own.first
                           : node < leaves_
                               ? nodes_[2 * node].covered + nodes_[2 * node + 1].covered
                               : 0;
  }

  [[nodiscard]] size_t next(size_t from, bool covered, size_t node, Cells own) const {
    const size_t width = own.second - own.first;
    const size_t wanted = covered ? nodes_[node].covered : width - nodes_[node].covered;
    if (own.second <= from || wanted == 0) {
      return leaves_;
    }
    if (wanted == width) {
      return std::max(from, own.first);
    }
    const size_t middle = own.first + width / 2;
    const size_t found = next(from, covered, 2 * node, {own.first, middle});
    return found != leaves_ ? found : next(from, covered, 2 * node + 1, {middle, own.second});
  }

  size_t leaves_;
  std::vector<Node> nodes_;
};

std::vector<Bytes> byte_edges_of(std::span<const Patch> parts) {
  std::vector<Bytes> edges;
  for (const Patch& part : parts) {
    edges.insert(edges.end(), {part.low, part.high});
  }
  std::sort(edges.begin(), edges.end());
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  return edges;
}

/// Goes through time with a patch open for each run of covered cells, and looks again only at the
/// runs that a change touches.
class UnionSweep {
 public:
  UnionSweep(std::span<const Patch> parts, std::vector<Patch>& patches)
      : bytes_(byte_edges_of(parts)), cover_(bytes_.size()), patches_(patches) {}

  void apply(const Patch& part, bool starts) {
    Cells cells{cell_at(part.low), cell_at(part.high)};
    cover_.add(cells, starts ? 1 : -1);
    // A run that only meets these cells may join theirs.
    if (const auto run = open_.lower_bound(cells.first); run != open_.end()) {
      cells.first = std::min(cells.first, run->second.first_cell);
    }
    if (const auto run = open_.lower_bound(cells.second);
        run != open_.end() && run->second.first_cell <= cells.second) {
      cells.second = run->first;
    }
    changed_.push_back(cells);
  }

  /// After all the changes of one time.
  void settle(int64_t now) {
    std::sort(changed_.begin(), changed_.end());
    for (size_t next = 0; next < changed_.size();) {
      Cells cells = changed_[next];
      for (; next < changed_.size() && changed_[next].first <= cells.second; ++next) {
        cells.second = std::max(cells.second, changed_[next].second);
      }
      close_runs(cells, now);
      open_runs(cells, now);
    }
    changed_.clear();
  }

 private:
  struct Run {
    size_t first_cell;
    size_t patch;
  };

  [[nodiscard]] size_t cell_at(Bytes byte) const {
    return static_cast<size_t>(std::ranges::lower_bound(bytes_, byte) - bytes_.begin());
  }

  void close_runs(Cells cells, int64_t now) {
    for (auto run = open_.upper_bound(cells.first);
         run != open_.end() && run->first <= cells.second;) {
      const size_t first = run->second.first_cell;
      const bool is_same = cover_.next(first, false) == run->first &&
                           (first == 0 || cover_.next(first - 1, true) == first);
      patches_[run->second.patch].upper = now;
      run = is_same ? std::next(run) : open_.erase(run);
    }
  }

  void open_runs(Cells cells, int64_t now) {
    for (size_t first = cover_.next(cells.first, true); first < cells.second;) {
      const size_t end = cover_.next(first, false);
      if (open_.try_emplace(end, Run{first, patches_.size()}).second) {
        patches_.push_back({now, now, bytes_[first], bytes_[end]});
      }
      first = cover_.next(end, true);
    }
  }

  const std::vector<Bytes> bytes_;
  Cover cover_;
  std::vector<Patch>& patches_;
  /// By the cell at which each ends.
  std::map<size_t, Run> open_;
  /// Each is widened to the ends of the open runs that it meets.
  std::vector<Cells> changed_;
};

}  // namespace

std::vector<PatchEdge> edges_of(std::span<const Patch> patches) {
  std::vector<PatchEdge> edges;
  for (size_t index = 0; index < patches.size(); ++index) {
    edges.push_back({patches[index].lower, true, index});
    edges.push_back({patches[index].upper, false, index});
  }
  std::sort(edges.begin(), edges.end());
  return edges;
}

bool add_union(std::span<const Patch> parts, size_t most, std::vector<Patch>& patches) {
  UnionSweep sweep(parts, patches);
  const std::vector<PatchEdge> edges = edges_of(parts);
  for (size_t next = 0; next < edges.size() && patches.size() <= most;) {
    const int64_t now = edges[next].time;
    for (; next < edges.size() && edges[next].time == now; ++next) {
      sweep.apply(parts[edges[next].patch], edges[next].starts);
    }
    sweep.settle(now);
  }
  return patches.size() <= most;
}

}  // namespace millpond::plan
