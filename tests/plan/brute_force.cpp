#include "brute_force.h"

#include <algorithm>
#include <array>
#include <sstream>

namespace millpond::test {
namespace {

constexpr int64_t kTimes = 8;
/// A bit for each byte, at each time.
using Bitmap = std::array<uint64_t, kTimes>;

uint64_t bits(size_t from, size_t to) { return (uint64_t{1} << to) - (uint64_t{1} << from); }

/// A buffer with its aliases.
struct Family {
  Bitmap shape{};
  size_t size = 0;
  std::vector<std::pair<const PlanBuffer*, size_t>> members;

  [[nodiscard]] bool allows(size_t memory, size_t offset) const {
    return std::all_of(members.begin(), members.end(), [&](const auto& member) {
      const auto [buffer, inside] = member;
      return (offset + inside) % buffer->alignment == 0 &&
             buffer->offset.value_or(offset + inside) == offset + inside &&
             buffer->memory.value_or(memory) == memory;
    });
  }
};

std::vector<Family> families_of(const PlanProblem& problem) {
  std::vector<Family> families;
  std::vector<std::pair<size_t, size_t>> places;
  for (const PlanBuffer& buffer : problem.buffers) {
    if (buffer.alias) {
      const auto [family, inside] = places[buffer.alias->parent];
      places.emplace_back(family, inside + buffer.alias->offset);
    } else {
      places.emplace_back(families.size(), 0);
      families.push_back({.size = buffer.size});
    }
    const auto [index, inside] = places.back();
    families[index].members.emplace_back(&buffer, inside);
    for (int64_t time = buffer.lower; time < buffer.upper; ++time) {
      uint64_t used = bits(0, buffer.size);
      for (const PlanGap& gap : buffer.gaps) {
        used =
            gap.lower <= time && time < gap.upper ? bits(gap.window_start, gap.window_end) : used;
      }
      families[index].shape[static_cast<size_t>(time)] |= used << inside;
    }
  }
  std::stable_sort(families.begin(), families.end(),
                   [](const Family& a, const Family& b) { return a.size > b.size; });
  return families;
}

bool place(const std::vector<Family>& families, size_t next, const std::vector<size_t>& capacities,
           std::vector<Bitmap>& taken) {
  if (next == families.size()) {
    return true;
  }
  const Family& family = families[next];
  for (size_t memory = 0; memory < capacities.size(); ++memory) {
    const Bitmap before = taken[memory];
    for (size_t offset = 0; offset + family.size <= capacities[memory]; ++offset) {
      uint64_t clash = 0;
      for (size_t time = 0; time < kTimes; ++time) {
        clash |= before[time] & family.shape[time] << offset;
        taken[memory][time] = before[time] | family.shape[time] << offset;
      }
      if (clash == 0 && family.allows(memory, offset) &&
          place(families, next + 1, capacities, taken)) {
        return true;
      }
    }
    taken[memory] = before;
  }
  return false;
}

}  // namespace

PlanProblem random_problem(std::mt19937& random, size_t buffers, Features features) {
  const auto below = [&](size_t bound) { return static_cast<size_t>(random() % bound); };
  const auto between = [&](int64_t low, int64_t high) {
    return low + static_cast<int64_t>(below(static_cast<size_t>(high - low + 1)));
  };
  PlanProblem problem;
  while (problem.buffers.size() < buffers) {
    PlanBuffer buffer{.lower = between(0, kTimes - 1), .size = below(24) == 0 ? 0 : 1 + below(4)};
    buffer.upper = std::min(kTimes, buffer.lower + (below(24) == 0 ? 0 : between(1, 4)));
    if (features.aliases && !problem.buffers.empty() && below(3) == 0) {
      const size_t parent = below(problem.buffers.size());
      buffer.size = std::min(buffer.size, problem.buffers[parent].size);
      buffer.alias = {parent, below(problem.buffers[parent].size - buffer.size + 1)};
    } else {
      buffer.alignment = features.alignments && below(2) == 0 ? 2 + below(3) : 1;
      if (features.fixed && below(4) == 0) {
        buffer.offset = below(6) / buffer.alignment * buffer.alignment;
      }
      if (below(8) == 0) {
        buffer.hint = below(8);
      }
    }
    for (int64_t from = buffer.lower; features.gaps && from < buffer.upper && below(2) == 0;) {
      PlanGap gap{between(from, buffer.upper - 1)};
      from = gap.upper = between(gap.lower + 1, buffer.upper);
      gap.window_end = below(2) * below(buffer.size + 1);
      gap.window_start = features.windows ? below(gap.window_end + 1) : 0;
      buffer.gaps.push_back(gap);
    }
    problem.buffers.push_back(buffer);
  }
  return problem;
}

bool fits_by_brute_force(const PlanProblem& problem, const std::vector<size_t>& capacities) {
  std::vector<Bitmap> taken(capacities.size());
  return place(families_of(problem), 0, capacities, taken);
}

std::string describe(const PlanProblem& problem) {
  std::ostringstream text;
  for (const PlanBuffer& buffer : problem.buffers) {
    text << "\n[" << buffer.lower << ',' << buffer.upper << ") size " << buffer.size << " align "
         << buffer.alignment;
    if (buffer.offset) {
      text << " at " << *buffer.offset;
    }
    if (buffer.memory) {
      text << " in " << *buffer.memory;
    }
    if (buffer.alias) {
      text << " inside " << buffer.alias->parent << '+' << buffer.alias->offset;
    }
    for (const PlanGap& gap : buffer.gaps) {
      text << ' ' << gap.lower << '-' << gap.upper << '@' << gap.window_start << ':'
           << gap.window_end;
    }
  }
  return text.str();
}

}  // namespace millpond::test
