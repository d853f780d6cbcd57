#pragma once

#include <vector>

#include "plan/exact/skyline.h"

namespace millpond::plan::exact {

/// Works out what can lie on the floor of a valley: a level stretch with a higher wall on both
/// sides. That is a row of boxes with gaps between them. A gap stays empty up to the top of its
/// lower neighbour, or whatever lay lowest in it could sink; so it needs that much slack.
class Valley {
 public:
  explicit Valley(uint32_t times);

  /// False if no row is possible.
  bool survey(const Skyline& skyline, Period period);

  /// The boxes that are in some possible row.
  [[nodiscard]] const std::vector<uint32_t>& candidates() const { return candidates_; }
  /// How many of them are live at a time.
  [[nodiscard]] uint32_t cover(uint32_t time) const { return cover_[time]; }
  /// Whether some possible row has a gap at a time.
  [[nodiscard]] bool may_stay_empty(const Skyline& skyline, uint32_t time) const {
    const Bytes slack = skyline.slack(time);
    const Reach& before = forward_[time];
    const Reach& after = backward_[time + 1];
    return before.neighbour <= std::min(slack, after.slack) ||
           after.neighbour <= std::min(slack, before.slack);
  }
  /// How far the floor rises if the row is empty.
  [[nodiscard]] Bytes rise() const { return rise_; }

 private:
  /// The rows that get from one wall to some point, which all end in a gap of length 0 or more.
  struct Reach {
    /// The lowest neighbour of a gap that has the slack for it.
    Bytes neighbour = kEndless;
    /// The most slack that any of the gaps has throughout; negative if there is no row.
    Bytes slack = -1;

    [[nodiscard]] bool admits(Bytes size) const { return neighbour != kEndless || size <= slack; }
    void add_box(Bytes size) { *this = {std::min(neighbour, size), kEndless}; }
    void add_gap(Reach from, Bytes room) {
      neighbour = std::min(neighbour, from.neighbour <= room ? from.neighbour : kEndless);
      slack = std::max(slack, std::min(from.slack, room));
    }
  };

  bool gather(const Skyline& skyline, Period period);

  std::vector<uint32_t> candidates_;
  std::vector<Reach> forward_;
  std::vector<Reach> backward_;
  std::vector<uint32_t> cover_;
  /// The least distance to the next offset of a box that may not lie on the floor. No gap need be
  /// taller, as that box may come next.
  Bytes step_ = kEndless;
  Bytes rise_ = 0;
};

}  // namespace millpond::plan::exact
