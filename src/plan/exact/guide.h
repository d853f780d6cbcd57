#pragma once

#include <vector>

#include "plan/exact/valley.h"
#include "plan/heuristics/dice.h"

namespace millpond::plan::exact {

/// Decides what a descent tries first, which changes how long it takes but not what it can find.
/// It outlives descents, and steers each to the times where the earlier ones got stuck.
class Guide {
 public:
  struct Choice {
    uint32_t box = 0;
    /// The valley with the least goes first. A forced choice has 0.
    uint64_t rank = 0;
  };

  /// Borrows the part.
  Guide(const Part& part, uint64_t seed);

  /// Draws the preferences for the next descent.
  void reshuffle();
  void note_dead_end(Period period);

  /// One of the candidates of a valley that has some.
  [[nodiscard]] Choice choose(const Skyline& skyline, Period period, const Valley& valley) const;

 private:
  [[nodiscard]] uint64_t ease(const Skyline& skyline, const Valley& valley, uint32_t time) const;

  const Part& part_;
  Dice dice_;
  /// For each box; the highest is tried first.
  std::vector<uint64_t> priority_;
  /// For each time, a fading count of the dead ends that it was in.
  std::vector<uint32_t> trouble_;
  /// What a time that may stay empty counts as, in choices.
  uint64_t gap_choices_ = 1;
  bool minds_slack_ = false;
  bool lowest_first_ = false;
  /// The first descent is a plain one, by area, which is enough for most real models.
  bool first_ = true;
};

}  // namespace millpond::plan::exact
