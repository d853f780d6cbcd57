#pragma once

#include <optional>
#include <vector>

#include "plan/exact/guide.h"
#include "plan/exact/valley.h"

namespace millpond::plan::exact {

/// One depth-first search for a packing of a part within a height. It takes a valley, and either
/// puts a box on its floor or bans the box from there; a valley that takes no box is filled in.
///
/// It misses only packings in which a box could move down, or that differ from one already refuted
/// by an exchange of boxes with the same life. So running out of branches is a proof.
class Descent {
 public:
  enum class Outcome { Packed, Impossible, Paused };

  /// Borrows the part and the guide.
  Descent(const Part& part, Bytes height, Guide& guide);

  /// Goes on until `ticks`, which it adds to, reaches `until`.
  Outcome run(Ticks& ticks, Ticks until);

  [[nodiscard]] Bytes height() const { return skyline_.height(); }
  [[nodiscard]] uint64_t dead_ends() const { return dead_ends_; }
  [[nodiscard]] size_t ban_count() const { return skyline_.ban_count(); }
  /// For each box, once it is packed.
  [[nodiscard]] Offsets offsets() const;

 private:
  /// Try and Stack both place a box, but only Try has another branch: the Ban of that box.
  enum class Kind : uint8_t { Try, Stack, Ban, Fill };

  /// What to do next in a valley.
  struct Move {
    Kind kind = Kind::Fill;
    Period valley;
    uint32_t box = 0;
    Bytes rise = 0;
    /// The move with the least goes first.
    uint64_t rank = 0;
  };

  struct Step {
    Kind kind;
    uint32_t box;
    /// The times that it changed, and those whose state justifies it.
    Period changed;
    Period reason;
    Bytes level;
    size_t earlier_bans;
  };

  /// The next move. Null if all is placed, or if it sets `dead_end_`.
  const Move* choose();
  bool plan_move(Period valley);
  void place(const Move& move);
  void fill(const Move& move);
  void ban(const Step& tried, Period refutation);
  bool jump_back(Period conflict);
  void forget_moves(Period changed);
  template <typename Visit>
  void for_each_with_life(Period life, Visit visit);

  const Part& part_;
  Guide& guide_;
  Skyline skyline_;
  Valley valley_;
  std::vector<Step> path_;
  /// One for each valley, except for those that meet `stale_`.
  std::vector<Move> moves_;
  Period stale_;
  /// Times whose state, whatever the rest, leaves no packing.
  std::optional<Period> dead_end_;
  uint64_t dead_ends_ = 0;
  Ticks ticks_ = 0;
};

}  // namespace millpond::plan::exact
