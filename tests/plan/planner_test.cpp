#include <algorithm>
#include <filesystem>
#include <fstream>
#include <utility>

#include "brute_force.h"
#include "support/checks.h"

namespace millpond::test {
namespace {

// Too hard to finish within any budget used here: alignments put the bound out of reach.
PlanProblem hard_problem() {
  std::mt19937 random(3);
  PlanProblem problem;
  for (int buffer = 0; buffer < 200; ++buffer) {
    const auto lower = static_cast<int64_t>(random() % 100);
    problem.buffers.push_back({lower, lower + 1 + static_cast<int64_t>(random() % 40),
                               1 + random() % 1000, size_t{1} << random() % 9});
  }
  return problem;
}

TEST(Planner, ReachesTheBoundOnEveryModel) {
  size_t count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(PLANS)) {
    if (entry.path().extension() == ".csv") {
      PlanProblem problem;
      std::ifstream file(entry.path());
      file.ignore(100, '\n');
      PlanBuffer buffer;
      for (char comma = 0; file.ignore(100, ',') >> buffer.lower >> comma >> buffer.upper >>
                           comma >> buffer.size;) {
        problem.buffers.push_back(buffer);
      }
      const Result<Plan> plan = plan_memory(problem, {.work_budget = 10'000});
      ASSERT_OK(plan.error());
      EXPECT_TRUE(plan->optimal) << entry.path();
      EXPECT_EQ(plan->arenas[0].size,
                plan_memory(problem, {.work_budget = 0})->arenas[0].lower_bound_bytes);
      count += problem.buffers.size() > 50 ? 1U : 0U;
    }
  }
  EXPECT_GE(count, 16U);
}

TEST(Planner, AWorkBudgetGivesOnePlanWhateverTheThreadsOrderOrDirection) {
  PlanProblem problem = hard_problem();
  const Result<Plan> first = plan_memory(problem, {.work_budget = 30, .threads = 1});
  ASSERT_OK(first.error());
  ASSERT_FALSE(first->optimal);
  EXPECT_LT(first->arenas[0].size, plan_memory(problem, {.work_budget = 0})->arenas[0].size);
  for (const unsigned threads : {2U, 7U}) {
    EXPECT_EQ(plan_memory(problem, {.time_limit_seconds = 0, .work_budget = 30, .threads = threads})
                  ->placements,
              first->placements);
  }

  std::reverse(problem.buffers.begin(), problem.buffers.end());
  for (PlanBuffer& buffer : problem.buffers) {
    buffer.lower = -std::exchange(buffer.upper, -buffer.lower);
  }
  Result<Plan> mirrored = plan_memory(problem, {.work_budget = 30});
  std::reverse(mirrored->placements.begin(), mirrored->placements.end());
  EXPECT_EQ(mirrored->placements, first->placements);
}

TEST(Planner, OutOfTimeIsNotAProof) {
  PlanProblem problem = hard_problem();
  const Result<Plan> plan = plan_memory(problem, {.time_limit_seconds = 0});
  ASSERT_OK(plan.error());
  EXPECT_FALSE(plan->optimal);
  problem.memories = {{.capacity = plan->arenas[0].lower_bound_bytes}};
  EXPECT_EQ(plan_memory(problem, {.time_limit_seconds = 0}).error(), Error::NotFound);
  EXPECT_TRUE(mentions(last_error_message(), "in time"));
}

TEST(Planner, TheCallerMayEndTheSearchAndKeepsTheBestPlan) {
  std::vector<PlanProgress> reports;
  const auto twice = [&](const PlanProgress& progress) {
    reports.push_back(progress);
    return reports.size() < 2;
  };
  const Result<Plan> plan =
      plan_memory(hard_problem(), {.time_limit_seconds = 1e9, .progress = twice});
  ASSERT_OK(plan.error());
  ASSERT_EQ(reports.size(), 2U);
  EXPECT_LE(plan->arenas[0].size, reports[1].arena_bytes);
  EXPECT_LE(reports[1].arena_bytes, reports[0].arena_bytes);
}

TEST(Planner, HintsThatFormAPlanAreAtLeastMatched) {
  PlanProblem problem = hard_problem();
  const Result<Plan> earlier = plan_memory(problem, {.work_budget = 30});
  for (size_t buffer = 0; buffer < problem.buffers.size(); ++buffer) {
    problem.buffers[buffer].hint = earlier->placements[buffer].offset;
  }
  EXPECT_LE(plan_memory(problem, {.work_budget = 0})->arenas[0].size, earlier->arenas[0].size);
}

TEST(Planner, NothingAndTheLargestSizesBothWork) {
  EXPECT_TRUE(plan_memory({})->optimal);
  const size_t quarter = kMaxPlanBytes / 4;
  const Result<Plan> plan = plan_memory(
      {{{INT64_MIN, INT64_MAX, quarter + 1}, {0, 1, quarter, 3}, {INT64_MIN, 5, quarter - 1, 64}}});
  ASSERT_OK(plan.error());
  EXPECT_GE(plan->arenas[0].size, 3 * quarter);
  EXPECT_EQ(plan->arenas[0].alignment, 64U);
}

TEST(Planner, AMalformedProblemNamesTheBufferAndTheCause) {
  const std::vector<std::pair<PlanBuffer, const char*>> cases{
      {{5, 4, 1}, "ends before"},
      {{0, 4, 1, 0}, "alignment is 0"},
      {{0, 4, SIZE_MAX}, "overflow"},
      {{.upper = 4, .size = 1, .offset = SIZE_MAX}, "overflow"},
      {{.upper = 4, .size = 1, .alignment = 4, .offset = 10}, "multiple"},
      {{.lower = 3, .upper = 9, .size = 4, .offset = 6}, "overlaps that of buffer first"},
      {{.upper = 4, .size = 1, .gaps = {{3, 5}}}, "outside its lifetime"},
      {{.upper = 4, .size = 1, .gaps = {{2, 4}, {1, 3}}}, "gaps overlap"},
      {{.upper = 4, .size = 1, .gaps = {{1, 2, 0, 2}}}, "window"},
      {{.upper = 4, .size = 1, .memory = 1}, "memory"},
      {{.upper = 4, .size = 1, .alias = PlanAlias{1, 0}}, "itself"},
      {{.upper = 4, .size = 1, .alias = PlanAlias{2, 0}}, "does not have"},
      {{.upper = 4, .size = 4, .alias = PlanAlias{0, 5}}, "past the end"},
      {{.upper = 4, .size = 4, .offset = 3, .alias = PlanAlias{0, 2}}, "contradicts"}};
  for (const auto& [buffer, cause] : cases) {
    const PlanBuffer first{.upper = 4, .size = 8, .name = "first", .offset = 0};
    EXPECT_EQ(plan_memory({{first, buffer}}).error(), Error::InvalidArgument) << cause;
    EXPECT_TRUE(mentions(last_error_message(), "buffer 1: "));
    EXPECT_TRUE(mentions(last_error_message(), cause));
  }
  EXPECT_EQ(plan_memory({}, {.time_limit_seconds = -1}).error(), Error::InvalidArgument);
}

}  // namespace
}  // namespace millpond::test
