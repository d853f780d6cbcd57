#include <algorithm>

#include "cli/command_error.h"
#include "cli/commands.h"
#include "cli/input.h"
#include "cli/plan/take_plan.h"

namespace millpond::cli {
namespace {

Output invalid(const ProblemSource& source, const std::string& cause) {
  return {.json = {{"valid", false}},
          .failure = input_name(source.path) + ": the plan is invalid: " + cause};
}

Output check(const ProblemSource& source, PlanProblem& problem) {
  Plan plan;
  if (const std::string lack = take_plan(problem, plan); !lack.empty()) {
    return invalid(source, lack);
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

}  // namespace

Output run_check(const ProblemSource& source) {
  formats::ProblemFile file = load_problem(source, formats::parse_plan);
  Output output = check(source, file.problem);
  output.json["warnings"] = file.warnings;
  return output;
}

}  // namespace millpond::cli
