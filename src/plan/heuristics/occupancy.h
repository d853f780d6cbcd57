#pragma once

#include <span>
#include <vector>

#include "plan/strategy.h"

namespace millpond::plan {

/// The bytes that are taken at each time, and the lowest place left for an item.
class Occupancy {
 public:
  explicit Occupancy(Time times);

  void clear();
  void add(std::span<const Slice> slices, Bytes offset);
  [[nodiscard]] Bytes lowest_fit(const Item& item, std::span<const Slice> slices);

  /// All the work so far. It grows with the holes that an item has to pass.
  [[nodiscard]] Ticks work() const { return work_; }

 private:
  struct Run {
    Bytes low;
    Bytes high;
  };
  /// Sorted, and no two touch.
  using Runs = std::vector<Run>;

  /// A slice is stored at the fewest nodes whose times make up its own.
  struct Node {
    /// Of the slices stored here.
    Runs throughout;
    /// Of those stored here or below.
    Runs sometime;
  };

  /// What is left of some runs that one slice of the item must avoid.
  struct Cursor {
    const Run* next;
    const Run* end;
    Bytes low;
    Bytes high;
  };

  template <typename Whole, typename Part>
  void visit(const Slice& slice, Whole whole, Part part);
  template <typename Put>
  void for_lists_of(std::span<const Slice> slices, Bytes offset, Put put);
  void merge(Runs& runs, Run run);
  void merge_all(Runs& runs, Runs& more);

  size_t leaves_;
  std::vector<Node> nodes_;
  std::vector<Cursor> cursors_;
  Ticks work_ = 0;
};

}  // namespace millpond::plan
