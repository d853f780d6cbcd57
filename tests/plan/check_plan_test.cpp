#include <gtest/gtest.h>
#include <millpond/plan.h>

#include <map>
#include <random>
#include <string>
#include <tuple>

namespace millpond {
namespace {

struct Case {
  PlanProblem problem;
  Plan plan;
};

size_t family_of(const PlanProblem& problem, size_t buffer) {
  const auto& alias = problem.buffers[buffer].alias;
  return alias ? family_of(problem, alias->parent) : buffer;
}

bool needs(const PlanBuffer& buffer, int64_t time, size_t byte) {
  for (const PlanGap& gap : buffer.gaps) {
    if (gap.lower <= time && time < gap.upper) {
      return gap.window_start <= byte && byte < gap.window_end;
    }
  }
  return true;
}

bool overlaps_byte_by_byte(const Case& made) {
  std::map<std::tuple<uint32_t, int64_t, size_t>, size_t> owners;
  for (size_t index = 0; index < made.problem.buffers.size(); ++index) {
    const PlanBuffer& buffer = made.problem.buffers[index];
    const auto [memory, offset, size] = made.plan.placements[index];
    const size_t family = family_of(made.problem, index);
    for (int64_t time = buffer.lower; time < buffer.upper; ++time) {
      for (size_t byte = 0; byte < size; ++byte) {
        if (needs(buffer, time, byte) &&
            owners.try_emplace({memory, time, offset + byte}, family).first->second != family) {
          return true;
        }
      }
    }
  }
  return false;
}

void add_random_buffer(Case& made, std::mt19937& random) {
  const auto up_to = [&](size_t most) { return random() % (most + 1); };
  const auto later = [&](int64_t from, int64_t to) {
    return from + static_cast<int64_t>(up_to(static_cast<size_t>(to - from)));
  };
  PlanBuffer buffer{.lower = later(-4, 4), .size = up_to(up_to(24))};
  buffer.upper = later(buffer.lower, 5);
  PlanPlacement placement{static_cast<uint32_t>(up_to(4) / 4), up_to(60), buffer.size};
  const size_t parent = up_to(3 * made.problem.buffers.size());
  if (parent < made.problem.buffers.size()) {
    const PlanPlacement outer = made.plan.placements[parent];
    buffer.size = up_to(outer.size);
    buffer.alias = {parent, up_to(outer.size - buffer.size)};
    placement = {outer.memory, outer.offset + buffer.alias->offset, buffer.size};
  }
  for (int64_t from = buffer.lower; up_to(2) == 0; from = buffer.gaps.front().upper) {
    PlanGap gap{.lower = later(from, buffer.upper), .window_end = up_to(buffer.size)};
    gap.upper = later(gap.lower, buffer.upper);
    gap.window_start = up_to(gap.window_end);
    buffer.gaps.insert(buffer.gaps.begin(), gap);
  }
  made.problem.buffers.push_back(buffer);
  made.plan.placements.push_back(placement);
}

TEST(CheckPlan, FindsTheOverlapsThatLookingAtEveryByteDoes) {
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 100; ++round) {
    Case made{{{}, {{}, {}}}, {{{{}, 100}, {{}, 100}}}};
    for (int step = 0; step < 40; ++step) {
      add_random_buffer(made, random);
      const bool overlaps = overlaps_byte_by_byte(made);
      ASSERT_EQ(check_plan(made.problem, made.plan), overlaps ? Error::InvalidState : Error::Ok)
          << round << ", " << step << ": " << last_error_message();
      if (overlaps) {
        ++refused;
        made.problem.buffers.pop_back();
        made.plan.placements.pop_back();
      }
    }
  }
  EXPECT_GT(refused, 400);
}

void expect_fault(void (*spoil)(Case&), const std::string& words) {
  Case made{{{{.upper = 2, .size = 8, .alignment = 4, .name = "a"},
              {.upper = 2, .size = 4, .alias = PlanAlias{0, 2}},
              {.lower = 1, .upper = 3, .size = 4}},
             {{.capacity = 12}, {.name = "slow"}}},
            {{{{}, 12}, {{}, 12}}, {{0, 0, 8}, {0, 2, 4}, {0, 8, 4}}}};
  ASSERT_EQ(check_plan(made.problem, made.plan), Error::Ok);
  spoil(made);
  EXPECT_EQ(check_plan(made.problem, made.plan), Error::InvalidState) << words;
  EXPECT_NE(std::string(last_error_message()).find(words), std::string::npos)
      << last_error_message();
}

TEST(CheckPlan, NamesEachKindOfFault) {
  expect_fault([](Case& c) { c.plan.placements[2].offset = 7; },
               "buffer 2 overlaps buffer a at time 1, in bytes [7, 8) of memory 0");
  expect_fault([](Case& c) { c.plan.placements.pop_back(); }, "2 placements for 3 buffers");
  expect_fault([](Case& c) { c.plan.arenas.pop_back(); }, "1 arenas for 2 memories");
  expect_fault([](Case& c) { c.plan.placements[2].memory = 2; }, "does not have");
  expect_fault([](Case& c) { c.problem.buffers[2].memory = 1; }, "must be in memory slow");
  expect_fault([](Case& c) { c.plan.placements[2].size = 3; }, "has 3 bytes, not 4");
  expect_fault([](Case& c) { c.plan.placements[0].offset = 2; }, "its alignment 4");
  expect_fault([](Case& c) { c.problem.buffers[2].offset = 0; }, "is fixed at 0");
  expect_fault([](Case& c) { c.plan.arenas[0].size = 11; }, "run past the 11 bytes");
  expect_fault([](Case& c) { c.plan.placements[2].offset = SIZE_MAX - 1; }, "run past");
  expect_fault([](Case& c) { c.plan.placements[1].offset = 3; }, "2 bytes into buffer a");
  expect_fault([](Case& c) { c.plan.placements[1].memory = 1; }, "2 bytes into buffer a");
  expect_fault([](Case& c) { c.plan.arenas[0].size = 13; }, "1 over its capacity of 12");
}

TEST(CheckPlan, TellsAMalformedProblemFromABadPlan) {
  EXPECT_EQ(check_plan({{{.lower = 1}}}, {{{}}, {{}}}), Error::InvalidArgument);
  EXPECT_EQ(check_plan({}, {{{}}}), Error::Ok);
}

}  // namespace
}  // namespace millpond
