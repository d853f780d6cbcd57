#pragma once

#include <millpond/plan.h>

namespace millpond::cli {

/// Plans, with progress on a terminal. From then on Ctrl-C ends the search instead of the process,
/// unless no first plan comes promptly, or it is pressed again a second or more later.
Result<Plan> plan_and_watch(const PlanProblem& problem, PlanOptions options);

/// Whether Ctrl-C has been pressed since.
bool was_interrupted();

}  // namespace millpond::cli
