#pragma once

#include <millpond/plan.h>

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "plan/instance.h"

namespace millpond::plan {

/// The bytes `[low, high)` from a unit's offset, over the user's times `[lower, upper)`.
struct Patch {
  int64_t lower = 0;
  int64_t upper = 0;
  Bytes low = 0;
  Bytes high = 0;
};

/// A buffer that is no alias, with all those inside it.
struct Unit {
  uint32_t buffer = 0;
  std::optional<uint32_t> memory;
  Bytes size = 0;
  Bytes alignment = 1;
  Bytes fixed = kNoOffset;
  Bytes hint = kNoOffset;
  double weight = 0;
  /// Its true shape has too many patches, so one box stands for all its aliases. Plans are still
  /// valid, but the shape proves nothing.
  bool is_widened = false;
  size_t first_patch = 0;
  size_t patch_count = 0;
};

/// A problem with its aliases and gaps resolved into shapes.
struct Units {
  struct Member {
    uint32_t unit = 0;
    Bytes offset = 0;
  };

  std::vector<Unit> units;
  /// A unit's are disjoint and not empty.
  std::vector<Patch> patches;
  /// Where each buffer is.
  std::vector<Member> members;

  [[nodiscard]] std::span<const Patch> patches_of(const Unit& unit) const {
    return {patches.data() + unit.first_patch, unit.patch_count};
  }
  [[nodiscard]] bool has_widened(std::span<const uint32_t> chosen) const {
    return std::ranges::any_of(chosen, [&](uint32_t unit) { return units[unit].is_widened; });
  }
};

/// The problem has passed `validate`. Refuses aliases that contradict each other, and fixed offsets
/// that collide. Throws std::bad_alloc.
Result<Units> make_units(const PlanProblem& problem);

}  // namespace millpond::plan
