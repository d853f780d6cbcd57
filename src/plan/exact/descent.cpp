#include "plan/exact/descent.h"

#include <utility>

namespace millpond::plan::exact {

Descent::Descent(const Part& part, Bytes height, Guide& guide)
    : part_(part),
      guide_(guide),
      skyline_(part, height),
      valley_(part.times),
      stale_{0, part.times},
      dead_end_(skyline_.overfull_time(stale_)) {}

Descent::Outcome Descent::run(Ticks& ticks, Ticks until) {
  for (; ticks < until; ticks += std::exchange(ticks_, 0)) {
    if (dead_end_) {
      ++dead_ends_;
      guide_.note_dead_end(*dead_end_);
      if (!jump_back(*std::exchange(dead_end_, std::nullopt))) {
        return Outcome::Impossible;
      }
    } else if (const Move* move = choose()) {
      move->kind == Kind::Fill ? fill(*move) : place(*move);
    } else if (!dead_end_) {
      return Outcome::Packed;
    }
  }
  return Outcome::Paused;
}

Offsets Descent::offsets() const {
  Offsets offsets(part_.boxes.size());
  for (const Step& step : path_) {
    if (step.kind == Kind::Try || step.kind == Kind::Stack) {
      offsets[step.box] = step.level;
    }
  }
  return offsets;
}

const Descent::Move* Descent::choose() {
  ticks_ += 40 + 3 * moves_.size();
  std::erase_if(moves_, [&](const Move& move) { return move.valley.meets(stale_); });
  for (uint32_t time = stale_.begin; time < stale_.end;) {
    const Period level = skyline_.level_around(time);
    const Bytes floor = skyline_.floor(time);
    ticks_ += 3 + Ticks{level.end - level.begin};
    if (skyline_.load(time) != 0 && skyline_.wall_before(level) > floor &&
        skyline_.wall_after(level) > floor && !plan_move(level)) {
      dead_end_ = skyline_.with_walls(level);
      return nullptr;
    }
    time = level.end;
  }
  stale_ = {part_.times, 0};
  const auto best = std::min_element(moves_.rbegin(), moves_.rend(),
                                     [](const Move& a, const Move& b) { return a.rank < b.rank; });
  return moves_.empty() ? nullptr : &*best;
}

bool Descent::plan_move(Period valley) {
  Move move{.valley = valley};
  // A box that spans all that is linked to it can change places with everything beneath it.
  if (skyline_.is_free() && skyline_.with_walls(valley) == valley) {
    for_each_with_life(valley, [&](uint32_t index) { move = {Kind::Stack, valley, index}; });
  }
  if (move.kind != Kind::Stack) {
    const bool possible = valley_.survey(skyline_, valley);
    const size_t boxes = part_.first_box[valley.end] - part_.first_box[valley.begin];
    ticks_ += 80 + 10 * Ticks{valley.end - valley.begin} + (4 + part_.fixed.size()) * boxes;
    if (!possible) {
      return false;
    }
    move.rise = valley_.rise();
    if (!valley_.candidates().empty()) {
      const Guide::Choice choice = guide_.choose(skyline_, valley, valley_);
      move = {Kind::Try, valley, choice.box, 0, choice.rank};
    }
  }
  moves_.push_back(move);
  return true;
}

template <typename Visit>
void Descent::for_each_with_life(Period life, Visit visit) {
  skyline_.for_each_unplaced({life.begin, life.begin + 1}, life.end,
                             [&](uint32_t index, const Box& box) {
                               ++ticks_;
                               if (box.life.end == life.end) {
                                 visit(index);
                               }
                             });
}

void Descent::place(const Move& move) {
  const Box& box = part_.boxes[move.box];
  const Bytes level = skyline_.floor(box.life.begin);
  path_.push_back({move.kind, move.box, box.life, box.life, level, skyline_.ban_count()});
  skyline_.place(move.box);
  forget_moves(box.life);
  // A box banned from under this one need not be tried on top of it: the two could change places.
  if (skyline_.is_free()) {
    for_each_with_life(box.life, [&](uint32_t other) {
      if (skyline_.is_banned(other, level)) {
        skyline_.ban(other, level + box.size);
      }
    });
  }
  dead_end_ = skyline_.overfull_basin(box.life, ticks_);
  if (!dead_end_ && !skyline_.is_free()) {
    dead_end_ = skyline_.overfull_time(box.life);
  }
}

void Descent::fill(const Move& move) {
  const Period valley = move.valley;
  const Period reason = skyline_.with_walls(valley);
  const Bytes level = skyline_.floor(valley.begin);
  const Bytes raised = level + move.rise;
  const size_t earlier_bans = skyline_.ban_count();
  skyline_.for_each_unplaced(valley, valley.end, [&](uint32_t index, const Box& box) {
    if (skyline_.is_banned(index, level) || box.next_offset(level) == level) {
      // From the new floor it could sink to the old one; from anywhere, if it fits between them.
      skyline_.ban(index, raised);
      if (box.size <= move.rise) {
        dead_end_ = reason;
      }
    }
  });
  path_.push_back({Kind::Fill, 0, valley, reason, level, earlier_bans});
  skyline_.set_floor(valley, raised);
  forget_moves(valley);
}

void Descent::ban(const Step& tried, Period refutation) {
  path_.push_back({Kind::Ban, 0, tried.changed, refutation, tried.level, tried.earlier_bans});
  const Item& item = *part_.boxes[tried.box].item;
  for_each_with_life(tried.changed, [&](uint32_t index) {
    const Item& twin = *part_.boxes[index].item;
    if (twin.size == item.size && twin.alignment == item.alignment && twin.fixed == item.fixed) {
      skyline_.ban(index, tried.level);
    }
  });
}

// A step that changed nothing in the conflict's times had no part in it, so its other branch is
// skipped. This also keeps stretches that nothing links from multiplying each other's work.
bool Descent::jump_back(Period conflict) {
  while (!path_.empty()) {
    const Step step = path_.back();
    path_.pop_back();
    skyline_.keep_bans(step.earlier_bans);
    if (step.kind == Kind::Fill) {
      skyline_.set_floor(step.changed, step.level);
    } else if (step.kind != Kind::Ban) {
      skyline_.take_back(step.box);
    }
    forget_moves(step.changed);
    if (step.changed.meets(conflict)) {
      conflict = conflict.joined(step.reason);
      if (step.kind == Kind::Try) {
        ban(step, conflict);
        return true;
      }
    }
  }
  return false;
}

void Descent::forget_moves(Period changed) {
  ticks_ += 20 + Ticks{changed.end - changed.begin};
  stale_ = stale_.joined({std::max(changed.begin, 1U) - 1, std::min(changed.end + 1, part_.times)});
}

}  // namespace millpond::plan::exact
