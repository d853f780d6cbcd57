#pragma once

#include <millpond/plan.h>

#include <string>

namespace millpond::plan {

/// Refuses a problem that is malformed or past the limits: in one that passes, no alias is in a
/// cycle and no sum of sizes overflows. Throws std::bad_alloc.
Error validate(const PlanProblem& problem);

// How messages name things.
std::string buffer_name(const PlanProblem& problem, size_t buffer);
std::string memory_name(const PlanProblem& problem, size_t memory);

/// Fails with "BUFFER: CAUSE".
Error refuse(const PlanProblem& problem, size_t buffer, const std::string& cause);

}  // namespace millpond::plan
