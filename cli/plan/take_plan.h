#pragma once

#include <millpond/plan.h>

#include <string>

namespace millpond::cli {

/// Moves the offsets out of `problem` and into `plan`: left as a pin, a bad one would make the
/// problem malformed rather than the plan invalid. Returns what a buffer lacks, or "".
std::string take_plan(PlanProblem& problem, Plan& plan);

}  // namespace millpond::cli
