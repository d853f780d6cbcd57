// Problems whose few hard parts are hidden among very many easy ones.

#include <array>
#include <random>

#include "brute_force.h"
#include "support/checks.h"

namespace millpond::test {
namespace {

/// Large buffers that never have more than 12 units live, yet need 13, among many small ones.
PlanProblem tangle_among_small(size_t unit, size_t small_ones) {
  const int64_t step = small_ones != 0 ? 100 : 1;
  PlanProblem problem;
  for (const auto [lower, upper, size] : std::initializer_list<std::array<int64_t, 3>>{
           {0, 1, 7}, {0, 3, 2}, {1, 2, 4}, {1, 4, 6}, {2, 6, 2}, {3, 4, 4}, {5, 6, 7}}) {
    problem.buffers.push_back({step * lower, step * upper, static_cast<size_t>(size) * unit});
  }
  std::mt19937 random(1);
  for (size_t count = 0; count < small_ones; ++count) {
    const auto lower = static_cast<int64_t>(random() % 600);
    problem.buffers.push_back(
        {lower, lower + 1 + static_cast<int64_t>(random() % 50), 1 + random() % 4096});
  }
  return problem;
}

TEST(Scale, TheLargestBuffersAloneGiveTheBound) {
  const PlanProblem alone = tangle_among_small(1, 0);
  ASSERT_EQ(plan_memory(alone, {.work_budget = 0})->arenas[0].lower_bound_bytes, 12U);
  ASSERT_FALSE(fits_by_brute_force(alone, {12}));

  const size_t unit = (size_t{64} << 20) + 1;
  PlanProblem problem = tangle_among_small(unit, 1000);
  const Result<Plan> plan = plan_memory(problem, {.work_budget = 100});
  ASSERT_OK(plan.error());
  EXPECT_GE(plan->arenas[0].lower_bound_bytes, 13 * unit);
  EXPECT_LE(plan->arenas[0].size, 13 * unit + unit / 100);

  problem.memories = {{.capacity = 13 * unit - 1}};
  EXPECT_EQ(plan_memory(problem, {.work_budget = 100}).error(), Error::MemoryAllocationFailed);
}

/// One buffer with views that have room between them, and end at many different times.
PlanProblem surviving_views(int64_t views, int64_t parents_life) {
  std::mt19937 random(2);
  PlanProblem problem{{{0, parents_life, static_cast<size_t>(views) * 2048}}};
  for (int64_t view = 0; view < views; ++view) {
    const auto end = static_cast<int64_t>(random() % static_cast<uint64_t>(2 * views));
    problem.buffers.push_back(
        {.upper = 2 + end, .size = 1024, .alias = PlanAlias{0, static_cast<size_t>(view) * 2048}});
    problem.buffers.push_back({2 * view + 1, 2 * view + 9, 256 + random() % 3840});
  }
  return problem;
}

// Quadratic work here would take a quarter of an hour, and so pass the test's timeout.
TEST(Scale, ViewsThatOutliveTheirParentTakeCloseToLinearTime) {
#ifdef NDEBUG
  const PlanProblem problem = surviving_views(120'000, 1);
#else
  const PlanProblem problem = surviving_views(5'000, 1);
#endif
  const Result<Plan> plan = plan_memory(problem, {.time_limit_seconds = 0});
  ASSERT_OK(plan.error());
  EXPECT_LE(plan->arenas[0].size, problem.buffers[0].size / 100 * 101);
}

TEST(Scale, AShapeOfTooManyPatchesIsWidenedAndProvesNothing) {
  PlanProblem problem = surviving_views(2000, 4000);
  for (int64_t gap = 0; gap < 2000; ++gap) {
    problem.buffers[0].gaps.push_back({2 * gap, 2 * gap + 1});
  }
  const Result<Plan> plan = plan_memory(problem, {.time_limit_seconds = 0});
  ASSERT_OK(plan.error());
  EXPECT_EQ(plan->arenas[0].lower_bound_bytes, problem.buffers[0].size);
  PlanProblem pinned = problem;
  for (size_t buffer = 0; buffer < pinned.buffers.size(); ++buffer) {
    pinned.buffers[buffer].offset = plan->placements[buffer].offset;
  }
  EXPECT_EQ(plan_memory(pinned, {.time_limit_seconds = 0})->placements, plan->placements);
  problem.memories = {{.capacity = problem.buffers[0].size}};
  EXPECT_EQ(plan_memory(problem, {.time_limit_seconds = 0}).error(), Error::NotFound);
  EXPECT_TRUE(mentions(last_error_message(), "as one box"));
}

TEST(Scale, AWidenedShapeKeepsItsParentsGaps) {
  constexpr size_t kSize = 1 << 20;
  PlanProblem problem{{{0, 2000, kSize}, {0, 1, kSize / 2}}};
  for (int64_t index = 0; index < 1000; ++index) {
    problem.buffers[0].gaps.push_back({2 * index, 2 * index + 1});
    problem.buffers.push_back(
        {.upper = 2000, .size = 8, .alias = PlanAlias{0, static_cast<size_t>(index) * 16}});
  }
  EXPECT_EQ(plan_memory(problem, {.work_budget = 100})->arenas[0].size, kSize);
}

}  // namespace
}  // namespace millpond::test
