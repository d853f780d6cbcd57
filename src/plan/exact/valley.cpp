#include "plan/exact/valley.h"

#include <numeric>

namespace millpond::plan::exact {
namespace {

bool hits_fixed_box(const Skyline& skyline, const Box& box, Bytes offset) {
  const Part& part = skyline.part();
  return std::any_of(part.fixed.begin(), part.fixed.end(), [&](uint32_t index) {
    const Box& other = part.boxes[index];
    return other.life.meets(box.life) && other.item->fixed < offset + box.size && &other != &box &&
           !skyline.is_placed(index);
  });
}

}  // namespace

Valley::Valley(uint32_t times) : forward_(times + 1), backward_(times + 1), cover_(times + 1) {}

bool Valley::gather(const Skyline& skyline, Period period) {
  const Bytes level = skyline.floor(period.begin);
  const bool free = skyline.is_free();
  candidates_.clear();
  step_ = kEndless;
  bool all_fit = true;
  skyline.for_each_unplaced(period, period.end, [&](uint32_t index, const Box& box) {
    const Bytes offset = free ? level : box.next_offset(level);
    all_fit &= free || offset <= skyline.height() - box.item->size;
    if (skyline.is_banned(index, level)) {
      return;
    }
    if (offset != level) {
      step_ = std::min(step_, offset - level);
    } else if (free || !hits_fixed_box(skyline, box, level)) {
      candidates_.push_back(index);
    }
  });
  return all_fit;
}

bool Valley::survey(const Skyline& skyline, Period period) {
  if (!gather(skyline, period)) {
    return false;
  }
  const std::vector<Box>& boxes = skyline.part().boxes;
  const auto depth = [&](Bytes wall) {
    return std::min(step_, wall == kEndless ? wall : wall - skyline.floor(period.begin));
  };
  const Bytes first_wall = depth(skyline.wall_before(period));
  const Bytes last_wall = depth(skyline.wall_after(period));
  rise_ = std::min(first_wall, last_wall);

  std::fill(forward_.begin() + period.begin, forward_.begin() + period.end + 1, Reach{});
  forward_[period.begin].add_box(first_wall);
  size_t next = 0;
  size_t kept = 0;
  for (uint32_t time = period.begin; time < period.end; ++time) {
    const Reach here = forward_[time];
    for (; next < candidates_.size() && boxes[candidates_[next]].life.begin == time; ++next) {
      const Box& box = boxes[candidates_[next]];
      if (const Bytes size = std::min(box.size, step_); here.admits(size)) {
        forward_[box.life.end].add_box(size);
        candidates_[kept++] = candidates_[next];
      }
    }
    forward_[time + 1].add_gap(here, skyline.slack(time));
  }
  if (!forward_[period.end].admits(last_wall)) {
    return false;
  }

  candidates_.resize(kept);
  next = kept;
  backward_[period.end] = {last_wall, kEndless};
  cover_[period.end] = 0;
  for (uint32_t time = period.end; time-- > period.begin;) {
    Reach here;
    here.add_gap(backward_[time + 1], skyline.slack(time));
    cover_[time] = 0;
    for (; next > 0 && boxes[candidates_[next - 1]].life.begin == time; --next) {
      const Box& box = boxes[candidates_[next - 1]];
      if (const Bytes size = std::min(box.size, step_); backward_[box.life.end].admits(size)) {
        here.add_box(size);
        ++cover_[time];
        --cover_[box.life.end];
        candidates_[--kept] = candidates_[next - 1];
      }
    }
    backward_[time] = here;
  }
  candidates_.erase(candidates_.begin(), candidates_.begin() + static_cast<ptrdiff_t>(kept));
  const auto first = cover_.begin() + period.begin;
  std::partial_sum(first, cover_.begin() + period.end, first);
  return true;
}

}  // namespace millpond::plan::exact
