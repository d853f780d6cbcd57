#include <millpond/plan.h>

#include <algorithm>

#include "core/failure.h"
#include "plan/memories.h"
#include "plan/validate.h"

namespace millpond {
namespace {

using plan::Bytes;
using plan::Packing;

// Each memory gets an equal part of what the earlier ones left.
void minimise_all(std::vector<Packing>& packings, plan::Budget& budget) {
  const auto is_open = [](const Packing& packing) {
    return packing.size() > packing.lower_bound();
  };
  auto open = static_cast<size_t>(std::count_if(packings.begin(), packings.end(), is_open));
  for (Packing& packing : packings) {
    if (is_open(packing)) {
      packing.minimise(budget.left() / open--, budget);
    }
  }
}

Plan assemble(const PlanProblem& problem, const plan::Units& all,
              const std::vector<Packing>& packings) {
  Plan made{.optimal = true};
  std::vector<Bytes> offsets(all.units.size());
  std::vector<uint32_t> memories(all.units.size());
  for (uint32_t memory = 0; memory < packings.size(); ++memory) {
    const Packing& packing = packings[memory];
    PlanArena arena{problem.memories.empty() ? Device() : problem.memories[memory].device,
                    packing.size(), 1, packing.lower_bound()};
    for (const uint32_t unit : packing.chosen()) {
      const Bytes alignment = all.units[unit].alignment;
      arena.alignment = std::max(arena.alignment, static_cast<size_t>(alignment & -alignment));
      memories[unit] = memory;
    }
    packing.write_offsets(offsets);
    made.arenas.push_back(arena);
    made.optimal &= arena.size == arena.lower_bound_bytes;
  }
  made.placements.reserve(all.members.size());
  for (size_t buffer = 0; buffer < all.members.size(); ++buffer) {
    const auto [unit, inside] = all.members[buffer];
    made.placements.push_back({memories[unit], static_cast<size_t>(offsets[unit] + inside),
                               problem.buffers[buffer].size});
  }
  return made;
}

Result<Plan> search(const PlanProblem& problem, const PlanOptions& options) {
  plan::Budget budget(options);
  MILLPOND_TRY(plan::validate(problem));
  const Result<plan::Units> all = plan::make_units(problem);
  MILLPOND_TRY(all.error());
  Result<std::vector<Packing>> packings = plan::fill_memories(problem, *all, budget);
  MILLPOND_TRY(packings.error());
  if (!options.first_fit) {
    minimise_all(*packings, budget);
  }
  return assemble(problem, *all, *packings);
}

}  // namespace

Result<Plan> plan_memory(const PlanProblem& problem, const PlanOptions& options) noexcept {
  if (!(options.time_limit_seconds >= 0)) {
    return fail(Error::InvalidArgument, "the time limit is negative or not a number");
  }
  try {
    Result<Plan> made = search(problem, options);
    MILLPOND_TRY(made.error());
    // A wrong plan would corrupt memory silently, and checking costs little beside finding one.
    if (check_plan(problem, *made) != Error::Ok) {
      return fail(Error::Internal, "the planner could not confirm its own result: %s",
                  last_error_message());
    }
    return made;
  } catch (const std::bad_alloc&) {
    // Not the usual code, which here is a proof that the buffers do not fit.
    return fail(Error::Internal, "the host ran out of memory while planning");
  }
}

}  // namespace millpond
