#include "plan/exact/guide.h"

#include <utility>

namespace millpond::plan::exact {
namespace {

enum class Order { Length, Area, Size };

/// The trouble of a time with no dead end, and what each one adds.
constexpr uint32_t kCalm = 8;
constexpr uint32_t kMostTrouble = 1U << 30;

/// The shift that leaves at most `bits` of a value.
int shift_to(int bits, Bytes value) {
  return std::max(64 - std::countl_zero(static_cast<uint64_t>(value)) - bits, 0);
}

}  // namespace

Guide::Guide(const Part& part, uint64_t seed)
    : part_(part), dice_(seed), priority_(part.boxes.size()), trouble_(part.times, kCalm) {}

void Guide::reshuffle() {
  const Order order = first_ ? Order::Area : static_cast<Order>(dice_.below(3U));
  const uint64_t noise = std::exchange(first_, false) ? 1 : 50;
  gap_choices_ = dice_.one_in(2) ? 1 : 10;
  minds_slack_ = dice_.one_in(2);
  lowest_first_ = noise != 1 && dice_.one_in(2);
  Bytes largest = 0;
  for (const Box& box : part_.boxes) {
    largest = std::max(largest, box.size);
  }
  const int shift = shift_to(24, largest);
  for (size_t index = 0; index < priority_.size(); ++index) {
    const Box& box = part_.boxes[index];
    const uint64_t length = box.life.end - box.life.begin;
    const auto size = static_cast<uint64_t>(box.size >> shift) + 1;
    priority_[index] = (order == Order::Size ? 1 : length) * (order == Order::Length ? 1 : size) *
                       (100 + dice_.below(noise));
  }
  for (uint32_t& trouble : trouble_) {
    trouble -= (trouble - kCalm) / 8;
  }
}

void Guide::note_dead_end(Period period) {
  for (uint32_t time = period.begin; time < period.end; ++time) {
    trouble_[time] = std::min(trouble_[time] + kCalm, kMostTrouble);
  }
}

uint64_t Guide::ease(const Skyline& skyline, const Valley& valley, uint32_t time) const {
  const bool may_stay_empty = valley.may_stay_empty(skyline, time);
  if (valley.cover(time) == 1 && !may_stay_empty) {
    return 0;
  }
  const int shift = shift_to(11, skyline.height());
  const auto slack = static_cast<uint64_t>(skyline.slack(time) >> shift);
  const uint64_t choices = valley.cover(time) + (may_stay_empty ? gap_choices_ : 0);
  const auto margin = static_cast<uint64_t>(skyline.height() >> shift) / 128 + 1;
  return minds_slack_ ? choices * (slack + margin) : (choices << 11) + slack;
}

Guide::Choice Guide::choose(const Skyline& skyline, Period period, const Valley& valley) const {
  // The time with the least ease for its trouble.
  uint32_t hardest = period.begin;
  uint64_t least = UINT32_MAX;
  uint64_t trouble = 0;
  for (uint32_t time = period.begin; time < period.end && least != 0; ++time) {
    if (valley.cover(time) != 0) {
      if (const uint64_t here = ease(skyline, valley, time);
          here * trouble < least * trouble_[time]) {
        hardest = time;
        least = here;
        trouble = trouble_[time];
      }
    }
  }

  // A box that meets a wall, and better still ends level with it, leaves a simpler skyline.
  const Bytes floor = skyline.floor(period.begin);
  const auto bonus = [&](bool touches, Bytes wall, const Box& box) {
    return touches ? (wall - floor == box.size ? 3 : 1) : 0;
  };
  Choice choice;
  if (least != 0) {
    choice.rank = lowest_first_ ? static_cast<uint64_t>(floor) + 1 : (least << 30) / trouble;
  }
  uint64_t highest = 0;
  for (const uint32_t index : valley.candidates()) {
    const Box& box = part_.boxes[index];
    if (box.life.meets({hardest, hardest + 1})) {
      const uint64_t score =
          priority_[index] << (bonus(box.life.begin == period.begin, skyline.wall_before(period),
                                     box) +
                               bonus(box.life.end == period.end, skyline.wall_after(period), box));
      if (score > highest) {
        highest = score;
        choice.box = index;
      }
    }
  }
  return choice;
}

}  // namespace millpond::plan::exact
