#pragma once

#include <vector>

#include "plan/packing.h"

namespace millpond::plan {

/// Gives each unit a memory, and returns a packing within the capacity of each. The errors are
/// those of `plan_memory`. Throws std::bad_alloc.
Result<std::vector<Packing>> fill_memories(const PlanProblem& problem, const Units& all,
                                           Budget& budget);

}  // namespace millpond::plan
