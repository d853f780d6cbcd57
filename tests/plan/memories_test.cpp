#include "brute_force.h"
#include "support/checks.h"

namespace millpond::test {
namespace {

std::vector<uint32_t> memories_of(const Plan& plan) {
  std::vector<uint32_t> memories;
  for (const PlanPlacement& placement : plan.placements) {
    memories.push_back(placement.memory);
  }
  return memories;
}

TEST(Memories, TheHeaviestBuffersGetTheFastest) {
  const PlanProblem problem{{{.lower = 0, .upper = 4, .size = 60, .weight = 1},
                             {.lower = 0, .upper = 2, .size = 60, .weight = 9},
                             {.lower = 2, .upper = 4, .size = 70, .weight = 5},
                             {.lower = 0, .upper = 4, .size = 30},
                             {.lower = 0, .upper = 4, .size = 50},
                             {.lower = 0, .upper = 1, .size = 1, .memory = 2, .weight = 99}},
                            {{.capacity = 100}, {.capacity = 60}, {.device = DeviceType::CUDA}}};
  const Result<Plan> plan = plan_memory(problem);
  ASSERT_OK(plan.error());
  EXPECT_EQ(memories_of(*plan), (std::vector<uint32_t>{1, 0, 0, 0, 2, 2}));
  EXPECT_EQ(plan->arenas[0].size, 100U);
  EXPECT_EQ(plan->arenas[2].device, Device(DeviceType::CUDA));
}

TEST(Memories, PreferenceGivesWayWhereNothingElseFits) {
  const PlanProblem problem{
      {{.lower = 0, .upper = 1, .size = 4, .weight = 9}, {.lower = 0, .upper = 1, .size = 10}},
      {{.capacity = 10}, {.capacity = 4}}};
  EXPECT_EQ(memories_of(*plan_memory(problem)), (std::vector<uint32_t>{1, 0}));
}

TEST(Memories, AnAliasFollowsItsParentAndMayLeadIt) {
  const PlanProblem problem{
      {{.lower = 0, .upper = 2, .size = 64},
       {.lower = 1, .upper = 9, .size = 16, .memory = 1, .alias = PlanAlias{0, 32}},
       {.lower = 2, .upper = 9, .size = 32, .memory = 1}},
      {{}, {}}};
  const Result<Plan> plan = plan_memory(problem);
  ASSERT_OK(plan.error());
  EXPECT_EQ(plan->placements, (std::vector<PlanPlacement>{{1, 0, 64}, {1, 32, 16}, {1, 0, 32}}));
}

TEST(Memories, AMisfitNamesTheMemoryTheShortfallAndTheLargestBuffers) {
  const PlanProblem problem{{{.lower = 0, .upper = 8, .size = 300, .name = "keys", .memory = 0},
                             {.lower = 7, .upper = 9, .size = 800, .name = "logits", .memory = 0},
                             {.lower = 0, .upper = 3, .size = 600, .name = "early", .memory = 0}},
                            {{.capacity = 1000, .name = "sram"}, {}}};
  ASSERT_EQ(plan_memory(problem).error(), Error::MemoryAllocationFailed);
  const std::string message = last_error_message();
  for (const char* word : {"proved", "memory sram", "which is 100 ", "time 7",
                           "buffer logits of 800 B, buffer keys of 300 B"}) {
    EXPECT_TRUE(mentions(message, word));
  }
  EXPECT_FALSE(mentions(message, "early"));
}

TEST(Memories, FitsAndProofsOfNoFitAgreeWithBruteForce) {
  std::mt19937 random(9);
  int refused = 0;
  for (int round = 0; round < 1000; ++round) {
    PlanProblem problem =
        random_problem(random, 4 + random() % 4, {.alignments = true, .gaps = round % 2 == 0});
    const std::vector<size_t> capacities{3 + random() % 4, 2 + random() % 4};
    problem.memories = {{.capacity = capacities[0]}, {.capacity = capacities[1]}};
    for (PlanBuffer& buffer : problem.buffers) {
      buffer.weight = static_cast<double>(random() % 3);
      if (random() % 6 == 0) {
        buffer.memory = random() % 2;
      }
    }
    const Error error = plan_memory(problem, {.work_budget = 600'000, .threads = 1}).error();
    const bool fits = fits_by_brute_force(problem, capacities);
    ASSERT_EQ(error, fits ? Error::Ok : Error::MemoryAllocationFailed)
        << last_error_message() << describe(problem);
    refused += fits ? 0 : 1;
  }
  EXPECT_GT(refused, 100);
  EXPECT_LT(refused, 900);
}

}  // namespace
}  // namespace millpond::test
