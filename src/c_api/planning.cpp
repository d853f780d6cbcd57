#include <millpond/plan.h>

#include <algorithm>
#include <new>
#include <utility>

#include "c_api/sized_struct.h"

using namespace millpond;
using namespace millpond::c_api;

namespace {

/// A wild count is refused before anything is read or allocated for it.
Error check_array(const void* array, size_t count, const char* name) {
  if (count > kMaxPlanBuffers) {
    return fail(Error::InvalidArgument, "`%s` has %zu elements, and may have at most %zu", name,
                count, kMaxPlanBuffers);
  }
  return array == nullptr && count != 0 ? null_argument(name) : Error::Ok;
}

template <typename T>
std::optional<T> optional_if(bool present, T value) {
  return present ? std::optional(value) : std::nullopt;
}

Error append(std::vector<PlanBuffer>& buffers, const millpond_plan_buffer_t& from) {
  MILLPOND_TRY(check_array(from.gaps, from.gap_count, "gaps"));
  buffers.push_back(
      {.lower = from.lower,
       .upper = from.upper,
       .size = from.size,
       .alignment = std::max<size_t>(from.alignment, 1),
       .name = from.name != nullptr ? from.name : "",
       .offset = optional_if(from.has_offset, from.offset),
       .hint = optional_if(from.has_hint, from.hint),
       .memory = optional_if(from.has_memory, from.memory),
       .weight = from.weight,
       .alias = optional_if(from.has_alias, PlanAlias{from.alias_parent, from.alias_offset})});
  for (const millpond_plan_gap_t& gap :
       Span<const millpond_plan_gap_t>(from.gaps, from.gap_count)) {
    buffers.back().gaps.push_back({gap.lower, gap.upper, gap.window_start, gap.window_end});
  }
  return Error::Ok;
}

Error append(std::vector<PlanMemory>& memories, const millpond_plan_memory_t& from) {
  const Result<Device> device = from_c(from.device);
  MILLPOND_TRY(device.error());
  memories.push_back({*device, optional_if(from.has_capacity, from.capacity),
                      from.name != nullptr ? from.name : ""});
  return Error::Ok;
}

template <typename Ours, typename Theirs>
Error read_array(std::vector<Ours>& ours, const Theirs* theirs, size_t count, const char* name) {
  MILLPOND_TRY(check_array(theirs, count, name));
  ours.reserve(count);
  for (size_t index = 0; index < count; ++index) {
    const Result<Theirs> element = read_element(theirs, index);
    if (const Error error = element.ok() ? append(ours, *element) : element.error();
        error != Error::Ok) {
      return fail(error, "%s[%zu]: %s", name, index, last_error_message());
    }
  }
  return Error::Ok;
}

Result<PlanProblem> read_problem(const millpond_plan_problem_t* theirs) {
  const Result<millpond_plan_problem_t> from = read_struct(theirs);
  MILLPOND_TRY(from.error());
  PlanProblem problem;
  MILLPOND_TRY(read_array(problem.buffers, from->buffers, from->buffer_count, "buffers"));
  MILLPOND_TRY(read_array(problem.memories, from->memories, from->memory_count, "memories"));
  return problem;
}

Result<PlanOptions> read_options(const millpond_plan_options_t* theirs) {
  if (theirs == nullptr) {
    return PlanOptions{};
  }
  const Result<millpond_plan_options_t> from = read_struct(theirs);
  MILLPOND_TRY(from.error());
  PlanOptions options{.work_budget = optional_if(from->has_work_budget, from->work_budget),
                      .threads = from->threads,
                      .first_fit = from->first_fit};
  if (from->has_time_limit) {
    options.time_limit_seconds = from->time_limit_seconds;
  }
  if (from->progress != nullptr) {
    options.progress = [call = from->progress, context = from->context](const PlanProgress& now) {
      const millpond_plan_progress_t progress{sizeof progress, now.memory, now.arena_bytes,
                                              now.lower_bound_bytes, now.seconds};
      return call(&progress, context);
    };
  }
  return options;
}

Result<millpond_plan_t> read_plan(const millpond_plan_t* theirs) {
  const Result<millpond_plan_t> plan = read_struct(theirs);
  MILLPOND_TRY(plan.error());
  MILLPOND_TRY(check_array(plan->arenas, plan->arena_count, "arenas"));
  MILLPOND_TRY(check_array(plan->placements, plan->placement_count, "placements"));
  return plan;
}

Error make_plan(const PlanProblem& problem, const millpond_plan_options_t* their_options,
                millpond_plan_t* their_plan) {
  const Result<PlanOptions> options = read_options(their_options);
  MILLPOND_TRY(options.error());
  Result<millpond_plan_t> plan = read_plan(their_plan);
  MILLPOND_TRY(plan.error());
  const size_t arena_count = std::max<size_t>(problem.memories.size(), 1);
  if (plan->arena_count != arena_count || plan->placement_count != problem.buffers.size()) {
    return fail(Error::InvalidArgument,
                "the plan has %zu arenas and %zu placements, and the problem needs %zu and %zu",
                plan->arena_count, plan->placement_count, arena_count, problem.buffers.size());
  }
  const Result<Plan> made = plan_memory(problem, *options);
  MILLPOND_TRY(made.error());
  std::transform(made->arenas.begin(), made->arenas.end(), plan->arenas,
                 [](const PlanArena& arena) {
                   return millpond_plan_arena_t{to_c(arena.device), arena.size, arena.alignment,
                                                arena.lower_bound_bytes};
                 });
  std::transform(made->placements.begin(), made->placements.end(), plan->placements,
                 [](const PlanPlacement& placed) {
                   return millpond_plan_placement_t{placed.memory, placed.offset, placed.size};
                 });
  plan->optimal = made->optimal;
  return write_struct(their_plan, *plan);
}

Error check_their_plan(const PlanProblem& problem, const millpond_plan_t* theirs) {
  const Result<millpond_plan_t> from = read_plan(theirs);
  MILLPOND_TRY(from.error());
  Plan plan{.optimal = from->optimal};
  for (const auto& arena : Span<millpond_plan_arena_t>(from->arenas, from->arena_count)) {
    const Result<Device> device = from_c(arena.device);
    MILLPOND_TRY(device.error());
    plan.arenas.push_back(
        {*device, arena.size, std::max<size_t>(arena.alignment, 1), arena.lower_bound_bytes});
  }
  for (const auto& placed :
       Span<millpond_plan_placement_t>(from->placements, from->placement_count)) {
    plan.placements.push_back({placed.memory, placed.offset, placed.size});
  }
  return check_plan(problem, plan);
}

template <typename Call>
millpond_error_t with_problem(const millpond_plan_problem_t* theirs, Call call) {
  try {
    const Result<PlanProblem> problem = read_problem(theirs);
    return to_c(problem.ok() ? call(*problem) : problem.error());
  } catch (const std::bad_alloc&) {
    // Not the usual code, which here is a proof that the buffers do not fit.
    return to_c(fail(Error::Internal, "the host ran out of memory while reading the problem"));
  }
}

}  // namespace

millpond_error_t millpond_plan_memory(const millpond_plan_problem_t* problem,
                                      const millpond_plan_options_t* options,
                                      millpond_plan_t* plan) noexcept {
  return with_problem(problem,
                      [&](const PlanProblem& ours) { return make_plan(ours, options, plan); });
}

millpond_error_t millpond_check_plan(const millpond_plan_problem_t* problem,
                                     const millpond_plan_t* plan) noexcept {
  return with_problem(problem,
                      [&](const PlanProblem& ours) { return check_their_plan(ours, plan); });
}
