#include "plan/heuristics/occupancy.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "plan/heuristics/profile.h"

namespace millpond::plan {
namespace {

constexpr Ticks kMergeTicks = 25;
constexpr Ticks kLookTicks = 3;
constexpr Ticks kSkipTicks = 8;
constexpr size_t kManySlices = 256;
/// Past this, an item goes on top of all that it meets.
constexpr Ticks kMostTicksForOne = 50'000'000;

}  // namespace

Occupancy::Occupancy(Time times)
    : leaves_(std::bit_ceil(static_cast<size_t>(times))), nodes_(2 * leaves_) {}

void Occupancy::clear() {
  for (Node& node : nodes_) {
    node.throughout.clear();
    node.sometime.clear();
  }
  work_ += nodes_.size() * kLookTicks;
}

// Calls `whole` for the nodes that make up the slice's times, and `part` for their ancestors.
template <typename Whole, typename Part>
void Occupancy::visit(const Slice& slice, Whole whole, Part part) {
  const size_t begin = leaves_ + static_cast<size_t>(slice.begin);
  const size_t end = leaves_ + static_cast<size_t>(slice.end);
  for_nodes_of(leaves_, slice.begin, slice.end, [&](size_t node) { whole(nodes_[node]); });
  for (int level = 1; (leaves_ >> level) != 0; ++level) {
    const size_t left = begin >> level;
    const size_t right = (end - 1) >> level;
    const bool cuts_left = (left << level) != begin;
    if (cuts_left) {
      part(nodes_[left]);
    }
    if (((right + 1) << level) != end && !(cuts_left && left == right)) {
      part(nodes_[right]);
    }
  }
}

void Occupancy::merge(Runs& runs, Run run) {
  work_ += kMergeTicks;
  const auto first = std::partition_point(runs.begin(), runs.end(),
                                          [&](const Run& each) { return each.high < run.low; });
  auto last = first;
  for (; last != runs.end() && last->low <= run.high; ++last) {
    run = {std::min(run.low, last->low), std::max(run.high, last->high)};
  }
  if (last - first != 1) {
    work_ += static_cast<Ticks>(runs.end() - last);
  }
  if (first == last) {
    runs.insert(first, run);
  } else {
    *first = run;
    runs.erase(first + 1, last);
  }
}

// One pass over the list, where merging each alone would move its tail each time.
void Occupancy::merge_all(Runs& runs, Runs& more) {
  work_ += kMergeTicks * more.size() + kLookTicks * runs.size();
  std::ranges::sort(more, {}, &Run::low);
  Runs all(runs.size() + more.size());
  std::ranges::merge(runs, more, all.begin(), {}, &Run::low, &Run::low);
  runs.clear();
  for (const Run run : all) {
    if (!runs.empty() && run.low <= runs.back().high) {
      runs.back().high = std::max(runs.back().high, run.high);
    } else {
      runs.push_back(run);
    }
  }
}

template <typename Put>
void Occupancy::for_lists_of(std::span<const Slice> slices, Bytes offset, Put put) {
  for (const Slice& slice : slices) {
    const Run run{offset + slice.low, offset + slice.high};
    visit(
        slice,
        [&](Node& node) {
          // Nothing is below a leaf, so it needs only one list.
          if (&node < &nodes_[leaves_]) {
            put(node.throughout, run);
          }
          put(node.sometime, run);
        },
        [&](Node& node) { put(node.sometime, run); });
  }
}

void Occupancy::add(std::span<const Slice> slices, Bytes offset) {
  if (slices.size() < kManySlices) {
    for_lists_of(slices, offset, [&](Runs& runs, Run run) { merge(runs, run); });
    return;
  }
  // Each list has its own result, so their order does not show.
  std::unordered_map<Runs*, Runs> additions;
  for_lists_of(slices, offset, [&](Runs& runs, Run run) { additions[&runs].push_back(run); });
  for (auto& [runs, more] : additions) {
    merge_all(*runs, more);
  }
}

Bytes Occupancy::lowest_fit(const Item& item, std::span<const Slice> slices) {
  cursors_.clear();
  for (const Slice& slice : slices) {
    const auto avoid = [&](const Runs& runs) {
      work_ += kSkipTicks;
      if (!runs.empty()) {
        cursors_.push_back({runs.data(), runs.data() + runs.size(), slice.low, slice.high});
      }
    };
    visit(
        slice, [&](const Node& node) { avoid(node.sometime); },
        [&](const Node& node) { avoid(node.throughout); });
  }
  Bytes offset = 0;
  Ticks work = 0;
  for (Bytes before = -1; before != offset;) {
    before = offset;
    for (const Cursor& cursor :
         work > kMostTicksForOne ? std::span(cursors_) : std::span<Cursor>()) {
      offset = align_up(std::max(offset, cursor.end[-1].high - cursor.low), item);
    }
    work += cursors_.size() * kLookTicks;
    for (Cursor& cursor : cursors_) {
      for (; cursor.next != cursor.end && cursor.next->low < offset + cursor.high; ++cursor.next) {
        offset = align_up(std::max(offset, cursor.next->high - cursor.low), item);
        work += kLookTicks;
      }
    }
  }
  work_ += work;
  return offset;
}

}  // namespace millpond::plan
