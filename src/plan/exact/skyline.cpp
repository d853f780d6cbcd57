#include "plan/exact/skyline.h"

#include <numeric>

namespace millpond::plan::exact {

Skyline::Skyline(const Part& part, Bytes height)
    : part_(&part),
      height_(height),
      ceiling_(round_up(height, part.grain)),
      ceilings_(part.times),
      padded_(part.times + 1),
      floor_(part.times),
      load_(part.times + 1),
      link_(part.times + 1),
      unplaced_(part.boxes.size() / 64 + 1, ~uint64_t{0}),
      banned_(part.boxes.size(), kNoOffset),
      scratch_(part.times + 1) {
  for (const Box& box : part.boxes) {
    load_[box.life.begin] += box.size;
    load_[box.life.end] -= box.size;
    link_[box.life.begin + 1] += box.size;
    link_[box.life.end] -= box.size;
    if (may_touch_ceiling(box)) {
      ++padded_[box.life.begin];
      --padded_[box.life.end];
    }
  }
  std::partial_sum(padded_.begin(), padded_.end(), padded_.begin());
  set_ceilings({0, part.times});
  std::partial_sum(load_.begin(), load_.end(), load_.begin());
  std::partial_sum(link_.begin(), link_.end(), link_.begin());
}

void Skyline::set_ceilings(Period period) {
  for (uint32_t time = period.begin; time < period.end; ++time) {
    ceilings_[time] = ceiling_ - (padded_[time] == 0 ? part_->grain : 0);
  }
}

void Skyline::add_load(const Box& box, Bytes bytes) {
  const Period life = box.life;
  for (uint32_t time = life.begin; time < life.end; ++time) {
    floor_[time] -= bytes;
    load_[time] += bytes;
    link_[time] += bytes;
  }
  link_[life.begin] -= bytes;
  if (ceiling_ != height_ && may_touch_ceiling(box)) {
    for (uint32_t time = life.begin; time < life.end; ++time) {
      padded_[time] += bytes > 0 ? 1 : -1;
    }
    set_ceilings(life);
  }
}

void Skyline::place(uint32_t box) {
  unplaced_[box / 64] ^= uint64_t{1} << (box % 64);
  add_load(part_->boxes[box], -part_->boxes[box].size);
}

void Skyline::take_back(uint32_t box) {
  unplaced_[box / 64] ^= uint64_t{1} << (box % 64);
  add_load(part_->boxes[box], part_->boxes[box].size);
}

void Skyline::set_floor(Period period, Bytes level) {
  std::fill(floor_.begin() + period.begin, floor_.begin() + period.end, level);
}

void Skyline::ban(uint32_t box, Bytes offset) {
  earlier_bans_.emplace_back(box, banned_[box]);
  banned_[box] = offset;
}

void Skyline::keep_bans(size_t count) {
  for (; earlier_bans_.size() > count; earlier_bans_.pop_back()) {
    banned_[earlier_bans_.back().first] = earlier_bans_.back().second;
  }
}

std::optional<Period> Skyline::overfull_time(Period period) const {
  for (uint32_t time = period.begin; time < period.end; ++time) {
    if (load_[time] != 0 && slack(time) < 0) {
      return Period{time, time + 1};
    }
  }
  return std::nullopt;
}

bool Skyline::is_overfull(Period basin, Bytes rim, Ticks& ticks) {
  const Bytes room = ceiling_ - rim;
  if (link_[basin.begin] <= room - link_[basin.end]) {
    return false;
  }
  ticks += 20 + 4 * Ticks{basin.end - basin.begin};
  std::fill(scratch_.begin() + basin.begin, scratch_.begin() + basin.end + 1, 0);
  for_each_unplaced(basin, basin.end, [&](uint32_t /*index*/, const Box& box) {
    scratch_[box.life.begin] += box.size;
    scratch_[box.life.end] -= box.size;
  });
  Bytes inside = 0;
  for (uint32_t time = basin.begin; time < basin.end; ++time) {
    inside += scratch_[time];
    if (load_[time] - inside > room) {
      return true;
    }
  }
  return false;
}

std::optional<Period> Skyline::overfull_basin(Period placed, Ticks& ticks) {
  // Wider basins are left to later steps, so that a long staircase cannot make one quadratic.
  constexpr int kMostBasins = 32;
  const Bytes top = floor_[placed.begin];
  for (const bool after : {false, true}) {
    const uint32_t edge = after ? placed.end : placed.begin;
    Bytes highest = -1;
    int basins = 0;
    for (uint32_t reach = edge; highest < top && basins < kMostBasins && linked(reach);
         after ? ++reach : --reach) {
      ++ticks;
      if (const Bytes wall = floor_[after ? reach : reach - 1]; wall > highest) {
        const Period basin{std::min(edge, reach), std::max(edge, reach)};
        if (reach != edge && is_overfull(basin, std::min(wall, top), ticks)) {
          return with_walls(basin);
        }
        highest = wall;
        ++basins;
      }
    }
  }
  return std::nullopt;
}

}  // namespace millpond::plan::exact
