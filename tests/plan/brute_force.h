#pragma once

#include <millpond/plan.h>

#include <random>
#include <string>

namespace millpond::test {

/// What a random problem may contain.
struct Features {
  bool alignments = false;
  bool fixed = false;
  bool gaps = false;
  bool windows = false;
  bool aliases = false;
};

/// Times are below 8 and arenas below 64 bytes, so that every offset can be tried.
PlanProblem random_problem(std::mt19937& random, size_t buffers, Features features);

/// Whether the buffers fit in memories of these capacities, by trying every memory and offset for
/// each against a bitmap of bytes. An alias comes after its parent.
bool fits_by_brute_force(const PlanProblem& problem, const std::vector<size_t>& capacities);

/// For the message of a failed test.
std::string describe(const PlanProblem& problem);

}  // namespace millpond::test
