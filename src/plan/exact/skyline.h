#pragma once

#include <bit>
#include <optional>
#include <vector>

#include "plan/exact/part.h"
#include "plan/strategy.h"

namespace millpond::plan::exact {

/// A part that is partly packed, from the bottom up. Each time has a floor, which the boxes still
/// to be placed lie above. Only level stretches change, so undoing a step needs no record of them.
class Skyline {
 public:
  /// Nothing is placed, and no box may end above `height`.
  Skyline(const Part& part, Bytes height);

  [[nodiscard]] const Part& part() const { return *part_; }
  [[nodiscard]] Bytes height() const { return height_; }
  /// Whether every box may lie on every floor that leaves it room.
  [[nodiscard]] bool is_free() const { return part_->uniform && ceiling_ == height_; }
  [[nodiscard]] Bytes floor(uint32_t time) const { return floor_[time]; }
  /// The bytes above the floor that can stay empty.
  [[nodiscard]] Bytes slack(uint32_t time) const {
    return ceilings_[time] - floor_[time] - load_[time];
  }
  [[nodiscard]] Bytes load(uint32_t time) const { return load_[time]; }
  /// Whether an unplaced box is live both at this time and the one before.
  [[nodiscard]] bool linked(uint32_t time) const { return link_[time] != 0; }
  /// The floor beside a period, or endless if no unplaced box reaches there from it.
  [[nodiscard]] Bytes wall_before(Period period) const {
    return linked(period.begin) ? floor_[period.begin - 1] : kEndless;
  }
  [[nodiscard]] Bytes wall_after(Period period) const {
    return linked(period.end) ? floor_[period.end] : kEndless;
  }
  [[nodiscard]] Period with_walls(Period period) const {
    return {period.begin - (linked(period.begin) ? 1 : 0),
            period.end + (linked(period.end) ? 1 : 0)};
  }

  /// The longest linked stretch around a time that has one floor.
  [[nodiscard]] Period level_around(uint32_t time) const {
    Period level{time, time + 1};
    while (wall_before(level) == floor_[time]) {
      --level.begin;
    }
    while (wall_after(level) == floor_[time]) {
      ++level.end;
    }
    return level;
  }

  /// Calls `visit(index, box)`, in order, for the unplaced boxes that begin within `starts` and end
  /// by `end`.
  template <typename Visit>
  void for_each_unplaced(Period starts, uint32_t end, Visit visit) const {
    const uint32_t first = part_->first_box[starts.begin];
    const uint32_t last = part_->first_box[starts.end];
    for (uint32_t base = first / 64 * 64; base < last; base += 64) {
      uint64_t bits = unplaced_[base / 64];
      bits &= base < first ? ~uint64_t{0} << (first - base) : bits;
      bits &= last - base < 64 ? ~(~uint64_t{0} << (last - base)) : bits;
      for (; bits != 0; bits &= bits - 1) {
        const uint32_t index = base + static_cast<uint32_t>(std::countr_zero(bits));
        if (const Box& box = part_->boxes[index]; box.life.end <= end) {
          visit(index, box);
        }
      }
    }
  }
  [[nodiscard]] bool is_placed(uint32_t box) const {
    return (unplaced_[box / 64] >> (box % 64) & 1) == 0;
  }

  /// Puts a box on the floor, which is level under it.
  void place(uint32_t box);
  void take_back(uint32_t box);
  void set_floor(Period period, Bytes level);

  /// Keeps a box from resting on a floor at `offset`, in place of any earlier ban.
  void ban(uint32_t box, Bytes offset);
  [[nodiscard]] bool is_banned(uint32_t box, Bytes offset) const { return banned_[box] == offset; }
  [[nodiscard]] size_t ban_count() const { return earlier_bans_.size(); }
  void keep_bans(size_t count);

  /// A time with less than no slack.
  [[nodiscard]] std::optional<Period> overfull_time(Period period) const;
  /// Boxes that reach out of a basin lie above its lower rim. Looks on both sides of a box just
  /// placed for a basin where those no longer fit, and returns it with its walls.
  std::optional<Period> overfull_basin(Period placed, Ticks& ticks);

 private:
  [[nodiscard]] bool may_touch_ceiling(const Box& box) const {
    return ceiling_ - (box.size - box.item->size) <= height_;
  }
  void set_ceilings(Period period);
  void add_load(const Box& box, Bytes bytes);
  bool is_overfull(Period basin, Bytes rim, Ticks& ticks);

  const Part* part_;
  Bytes height_;
  /// The height, for sizes that are rounded up to the grain.
  Bytes ceiling_;
  /// A grain lower at times when no unplaced box has the padding to reach it; how many have.
  std::vector<Bytes> ceilings_;
  std::vector<int32_t> padded_;
  std::vector<Bytes> floor_;
  /// Unplaced bytes that are live at each time, and those of them also live at the time before.
  std::vector<Bytes> load_;
  std::vector<Bytes> link_;
  std::vector<uint64_t> unplaced_;
  std::vector<Bytes> banned_;
  std::vector<std::pair<uint32_t, Bytes>> earlier_bans_;
  std::vector<Bytes> scratch_;
};

}  // namespace millpond::plan::exact
