#include "plan/units.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/failure.h"
#include "core/sizes.h"
#include "plan/patch_union.h"
#include "plan/validate.h"

namespace millpond::plan {
namespace {

constexpr uint32_t kUnplaced = UINT32_MAX;
// A parent with many gaps and many aliases has a shape of as many patches as the two multiplied.
constexpr size_t kPatchesPerPart = 8;
constexpr size_t kSparePatches = 400'000;

Patch box_around(std::span<const Patch> parts) {
  Patch box = parts.front();
  for (const Patch& part : parts) {
    box = {std::min(box.lower, part.lower), std::max(box.upper, part.upper),
           std::min(box.low, part.low), std::max(box.high, part.high)};
  }
  return box;
}

void add_patches(const PlanBuffer& buffer, Bytes base, std::vector<Patch>& patches) {
  const auto add = [&](int64_t lower, int64_t upper, size_t low, size_t high) {
    if (lower < upper && low < high) {
      patches.push_back(
          {lower, upper, base + static_cast<Bytes>(low), base + static_cast<Bytes>(high)});
    }
  };
  std::vector<PlanGap> gaps = buffer.gaps;
  std::sort(gaps.begin(), gaps.end(), [](const PlanGap& a, const PlanGap& b) {
    return std::pair(a.lower, a.upper) < std::pair(b.lower, b.upper);
  });
  int64_t from = buffer.lower;
  for (const PlanGap& gap : gaps) {
    add(from, gap.lower, 0, buffer.size);
    add(gap.lower, gap.upper, gap.window_start, gap.window_end);
    from = gap.upper;
  }
  add(from, buffer.upper, 0, buffer.size);
}

void find_members(const PlanProblem& problem, Units& all) {
  all.members.assign(problem.buffers.size(), {kUnplaced, 0});
  std::vector<size_t> path;
  for (size_t first = 0; first < problem.buffers.size(); ++first) {
    size_t at = first;
    for (; all.members[at].unit == kUnplaced && problem.buffers[at].alias;
         at = problem.buffers[at].alias->parent) {
      path.push_back(at);
    }
    if (all.members[at].unit == kUnplaced) {
      const PlanBuffer& root = problem.buffers[at];
      all.members[at].unit = static_cast<uint32_t>(all.units.size());
      const bool hinted = root.hint && *root.hint <= kMaxPlanBytes - root.size;
      all.units.push_back({.buffer = static_cast<uint32_t>(at),
                           .size = static_cast<Bytes>(root.size),
                           .hint = hinted ? static_cast<Bytes>(*root.hint) : kNoOffset,
                           .weight = root.weight});
    }
    for (; !path.empty(); path.pop_back()) {
      const PlanAlias& alias = *problem.buffers[path.back()].alias;
      const Units::Member parent = all.members[alias.parent];
      all.members[path.back()] = {parent.unit, parent.offset + static_cast<Bytes>(alias.offset)};
    }
  }
}

// Adds a buffer's demands to its unit. `spare` is what the alignments may still add up to.
const char* merge_demands(const PlanBuffer& buffer, Bytes inside, Unit& unit, Bytes& spare) {
  const auto alignment = static_cast<Bytes>(buffer.alignment);
  if (inside % alignment != 0) {
    return "its offset as an alias is not a multiple of its alignment";
  }
  const Bytes factor = alignment / std::gcd(alignment, unit.alignment);
  if (factor - 1 > spare / unit.alignment) {
    return "with its aliases, its alignment overflows";
  }
  spare -= unit.alignment * (factor - 1);
  unit.alignment *= factor;
  if (buffer.offset) {
    const Bytes fixed = static_cast<Bytes>(*buffer.offset) - inside;
    if (fixed < 0 || (unit.fixed != kNoOffset && unit.fixed != fixed)) {
      return "its fixed offset contradicts its place as an alias";
    }
    unit.fixed = fixed;
  }
  if (unit.fixed != kNoOffset && unit.fixed % unit.alignment != 0) {
    return "a fixed offset breaks the alignment of an alias or its parent";
  }
  if (buffer.memory && unit.memory && unit.memory != buffer.memory) {
    return "it names another memory than an alias or its parent does";
  }
  unit.memory = buffer.memory ? buffer.memory : unit.memory;
  unit.weight = std::max(unit.weight, buffer.weight);
  return nullptr;
}

/// `parts` are those of the unit's aliases. `spare` is how many patches all units may still have
/// beyond their own share.
void shape_with_aliases(const PlanBuffer& parent, std::vector<Patch> parts, bool may_widen,
                        size_t& spare, Unit& unit, std::vector<Patch>& patches) {
  const size_t alias_parts = parts.size();
  add_patches(parent, 0, parts);
  const size_t share = patches.size() + kPatchesPerPart * parts.size();
  unit.is_widened = !add_union(parts, may_widen ? share + spare : SIZE_MAX, patches);
  spare = excess(spare, excess(patches.size(), share));
  if (unit.is_widened) {
    patches.resize(unit.first_patch);
    parts[alias_parts - 1] = box_around(std::span(parts).first(alias_parts));
    add_union(std::span(parts).subspan(alias_parts - 1), SIZE_MAX, patches);
  }
}

void shape_units(const PlanProblem& problem, bool may_widen_fixed, Units& all) {
  std::map<uint32_t, std::vector<Patch>> alias_parts;
  for (size_t index = 0; index < problem.buffers.size(); ++index) {
    if (const Units::Member member = all.members[index]; problem.buffers[index].alias) {
      add_patches(problem.buffers[index], member.offset, alias_parts[member.unit]);
    }
  }
  all.patches.clear();
  all.patches.reserve(all.units.size());
  size_t spare = kSparePatches;
  for (uint32_t index = 0; index < all.units.size(); ++index) {
    Unit& unit = all.units[index];
    unit.first_patch = all.patches.size();
    if (const auto parts = alias_parts.find(index); parts != alias_parts.end()) {
      shape_with_aliases(problem.buffers[unit.buffer], std::move(parts->second),
                         may_widen_fixed || unit.fixed == kNoOffset, spare, unit, all.patches);
    } else {
      add_patches(problem.buffers[unit.buffer], 0, all.patches);
    }
    unit.patch_count = all.patches.size() - unit.first_patch;
  }
}

Error refuse_collisions(const PlanProblem& problem, const Units& all) {
  std::vector<Patch> patches;
  std::vector<const Unit*> owners;
  for (const Unit& unit : all.units) {
    if (unit.fixed == kNoOffset) {
      continue;
    }
    if (!unit.memory) {
      return refuse(problem, unit.buffer, "it has a fixed offset, so it must name its memory");
    }
    for (const Patch& patch : all.patches_of(unit)) {
      patches.push_back(
          {patch.lower, patch.upper, unit.fixed + patch.low, unit.fixed + patch.high});
      owners.push_back(&unit);
    }
  }
  // By memory and end; the live patches of a memory are disjoint.
  std::map<std::pair<uint32_t, Bytes>, size_t> live;
  for (const PatchEdge& edge : edges_of(patches)) {
    const Patch& patch = patches[edge.patch];
    const uint32_t memory = *owners[edge.patch]->memory;
    if (!edge.starts) {
      live.erase({memory, patch.high});
      continue;
    }
    const auto above = live.upper_bound({memory, patch.low});
    if (above != live.end() && above->first.first == memory &&
        patches[above->second].low < patch.high) {
      return refuse(problem, owners[edge.patch]->buffer,
                    "its fixed offset overlaps that of " +
                        buffer_name(problem, owners[above->second]->buffer) + " at time " +
                        std::to_string(edge.time));
    }
    live.emplace(std::pair(memory, patch.high), edge.patch);
  }
  return Error::Ok;
}

}  // namespace

Result<Units> make_units(const PlanProblem& problem) {
  Units all;
  all.units.reserve(problem.buffers.size());
  find_members(problem, all);
  auto spare = static_cast<Bytes>(kMaxPlanBytes - 1);
  for (size_t index = 0; index < problem.buffers.size(); ++index) {
    Unit& unit = all.units[all.members[index].unit];
    if (const char* fault =
            merge_demands(problem.buffers[index], all.members[index].offset, unit, spare)) {
      return refuse(problem, index, fault);
    }
    if (problem.memories.size() <= 1) {
      unit.memory = 0;
    }
  }
  shape_units(problem, true, all);
  // Fixed units may collide only because one was widened.
  const auto is_doubtful = [](const Unit& unit) {
    return unit.is_widened && unit.fixed != kNoOffset;
  };
  if (std::ranges::any_of(all.units, is_doubtful) && refuse_collisions(problem, all) != Error::Ok) {
    shape_units(problem, false, all);
  }
  MILLPOND_TRY(refuse_collisions(problem, all));
  return all;
}

}  // namespace millpond::plan
