#include <algorithm>
#include <utility>

#include "cli/command_error.h"
#include "cli/commands.h"

namespace millpond::cli {
namespace {

Output invalid(const ProblemSource& source, const std::string& cause) {
  return {.json = {{"valid", false}}, .failure = source.path + ": the plan is invalid: " + cause};
}

}  // namespace

Output run_check(const ProblemSource& source) {
  PlanProblem problem = load_problem(source, formats::parse_plan).problem;
  Plan plan;
  for (const PlanMemory& memory : problem.memories) {
    plan.arenas.push_back({memory.device});
  }
  for (PlanBuffer& buffer : problem.buffers) {
    if (!buffer.offset || (!buffer.memory && problem.memories.size() > 1)) {
      return invalid(
          source, "buffer " + buffer.name + (buffer.offset ? " has no memory" : " has no offset"));
    }
    // Left as a pin, a bad offset would make the problem malformed rather than the plan invalid.
    const size_t offset = *std::exchange(buffer.offset, std::nullopt);
    const uint32_t memory = buffer.memory.value_or(0);
    plan.placements.push_back({memory, offset, buffer.size});
    // The arena stops at the capacity, so that the fault names the buffer which runs past it.
    const size_t capacity = problem.memories[memory].capacity.value_or(SIZE_MAX);
    size_t& size = plan.arenas[memory].size;
    size = std::max(size, std::min(offset + buffer.size, capacity));
  }

  const Error error = check_plan(problem, plan);
  if (error == Error::InvalidState) {
    return invalid(source, last_error_message());
  }
  require_well_formed(source, error);
  require(error);
  size_t total = 0;
  for (const PlanArena& arena : plan.arenas) {
    total += std::min(arena.size, SIZE_MAX - total);
  }
  const size_t count = problem.buffers.size();
  return {"valid: " + std::to_string(count) + (count == 1 ? " buffer in " : " buffers in ") +
              exact_size(total) + '\n',
          {{"valid", true}, {"buffers", count}, {"arena_bytes", total}}};
}

}  // namespace millpond::cli
