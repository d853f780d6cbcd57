// The planner's optimum and its claims of proof, against brute force.

#include "brute_force.h"
#include "support/checks.h"

namespace millpond::test {
namespace {

constexpr int kProblems = 700;

void check_capacities(PlanProblem problem, size_t optimum, const PlanOptions& options) {
  problem.memories = {{.capacity = optimum}};
  ASSERT_OK(plan_memory(problem, options).error());
  problem.memories = {{.capacity = optimum - 1}};
  ASSERT_EQ(plan_memory(problem, options).error(), Error::MemoryAllocationFailed)
      << last_error_message();
}

// Returns how many optima were above the plain bound, and so took a search to prove.
int compare_with_brute_force(uint32_t seed, Features features) {
  std::mt19937 random(seed + static_cast<uint32_t>(GTEST_FLAG_GET(random_seed)) * 16);
  int searched = 0;
  for (int round = 0; round < kProblems && !testing::Test::HasFailure(); ++round) {
    const PlanProblem problem = random_problem(random, 3 + random() % 5, features);
    SCOPED_TRACE(describe(problem));
    const PlanOptions options{.work_budget = 60'000, .threads = 1, .first_fit = true};
    const Result<Plan> plan =
        plan_memory(problem, {.work_budget = options.work_budget, .threads = 1});
    if (plan.error() == Error::InvalidArgument) {
      PlanProblem only_fixed = problem;
      for (PlanBuffer& buffer : only_fixed.buffers) {
        size_t root = static_cast<size_t>(&buffer - only_fixed.buffers.data());
        for (; problem.buffers[root].alias; root = problem.buffers[root].alias->parent) {
        }
        if (!problem.buffers[root].offset) {
          buffer = {};
        }
      }
      EXPECT_FALSE(fits_by_brute_force(only_fixed, {10})) << last_error_message();
      continue;
    }
    if (!plan.ok()) {
      ADD_FAILURE() << last_error_message();
      break;
    }
    const size_t size = plan->arenas[0].size;
    EXPECT_TRUE(plan->optimal);
    EXPECT_EQ(plan->arenas[0].lower_bound_bytes, size);

    // Brute force also vouches for the plan itself, so that nothing rests on the checker.
    PlanProblem pinned = problem;
    for (size_t buffer = 0; buffer < pinned.buffers.size(); ++buffer) {
      pinned.buffers[buffer].offset = plan->placements[buffer].offset;
      EXPECT_EQ(problem.buffers[buffer].offset.value_or(*pinned.buffers[buffer].offset),
                pinned.buffers[buffer].offset);
    }
    EXPECT_TRUE(fits_by_brute_force(pinned, {size}));
    if (size != 0) {
      EXPECT_FALSE(fits_by_brute_force(problem, {size - 1})) << "the planner needs " << size;
      check_capacities(problem, size, options);
    }
    searched +=
        plan_memory(problem, {.work_budget = 0})->arenas[0].lower_bound_bytes < size ? 1 : 0;
  }
  return searched;
}

TEST(Optimum, OfRectangles) { compare_with_brute_force(1, {}); }
TEST(Optimum, WithAlignments) { EXPECT_GT(compare_with_brute_force(2, {.alignments = true}), 20); }
TEST(Optimum, WithFixedOffsets) { EXPECT_GT(compare_with_brute_force(3, {.fixed = true}), 20); }
TEST(Optimum, WithGaps) { compare_with_brute_force(4, {.gaps = true}); }
TEST(Optimum, WithWindows) { compare_with_brute_force(5, {.gaps = true, .windows = true}); }
TEST(Optimum, WithAliases) { compare_with_brute_force(6, {.aliases = true}); }
TEST(Optimum, WithAlignmentsFixedOffsetsAndGaps) {
  EXPECT_GT(compare_with_brute_force(7, {true, true, true, false, false}), 20);
}
TEST(Optimum, WithEverything) {
  EXPECT_GT(compare_with_brute_force(8, {true, true, true, true, true}), 20);
}

}  // namespace
}  // namespace millpond::test
