#include "check.h"

enum { kMost = 300 };

static millpond_plan_buffer_t buffers[kMost];
static millpond_plan_placement_t placements[kMost];
static millpond_plan_arena_t arenas[2];
static millpond_plan_problem_t problem;
static millpond_plan_t plan;

// Buffers of 100 bytes that are all live together.
static void start(size_t count) {
  for (size_t index = 0; index < count; ++index) {
    buffers[index] =
        (millpond_plan_buffer_t){.struct_size = sizeof buffers[0], .upper = 4, .size = 100};
  }
  problem = (millpond_plan_problem_t){sizeof problem, buffers, count, NULL, 0};
  plan = (millpond_plan_t){sizeof plan, false, arenas, 1, placements, count};
}

static millpond_error_t solve(void) { return millpond_plan_memory(&problem, NULL, &plan); }

static void test_plan_and_check(void) {
  start(3);
  buffers[0].name = "logits";
  buffers[2].lower = 4;
  buffers[2].upper = 5;
  CHECK_OK(solve());
  CHECK(plan.optimal && arenas[0].size == 200 && arenas[0].lower_bound_bytes == 200);
  CHECK_OK(millpond_check_plan(&problem, &plan));
  placements[0].offset = placements[1].offset;
  CHECK_FAILS(millpond_check_plan(&problem, &plan), INVALID_STATE, "logits");
}

static void test_constraints(void) {
  start(3);
  buffers[0].has_offset = true;
  buffers[0].offset = 64;
  buffers[1].alignment = 128;
  buffers[2].size = 10;
  buffers[2].has_alias = true;
  buffers[2].alias_parent = 1;
  buffers[2].alias_offset = 7;
  CHECK_OK(solve());
  CHECK(placements[0].offset == 64 && placements[1].offset == 256 && arenas[0].alignment == 128);
  CHECK(placements[2].offset == 263 && placements[2].size == 10);

  const millpond_plan_gap_t gap = {1, 3, 0, 30};
  start(2);
  buffers[0].gaps = &gap;
  buffers[0].gap_count = 1;
  buffers[1].lower = 1;
  buffers[1].upper = 3;
  CHECK_OK(solve());
  CHECK(arenas[0].size == 130);

  for (size_t first = 0; first < 2; ++first) {
    start(2);
    buffers[0].has_hint = buffers[1].has_hint = true;
    buffers[1 - first].hint = 100;
    CHECK_OK(solve());
    CHECK(placements[first].offset == 0);
  }
}

static void test_memories(void) {
  const millpond_plan_memory_t memories[] = {
      {sizeof memories[0], {MILLPOND_DEVICE_CUDA, 3}, true, 100, "fast"},
      {.struct_size = sizeof memories[0]}};
  start(3);
  problem.memories = memories;
  problem.memory_count = plan.arena_count = 2;
  buffers[1].weight = 1;
  CHECK_OK(solve());
  CHECK(placements[0].memory == 1 && placements[1].memory == 0 && arenas[1].size == 200);
  CHECK(arenas[0].device.type == MILLPOND_DEVICE_CUDA && arenas[0].device.index == 3);

  buffers[0].has_memory = buffers[2].has_memory = true;
  CHECK_FAILS(solve(), MEMORY_ALLOCATION_FAILED, "fast");
  CHECK(placements[0].memory == 1);
}

static bool stop(const millpond_plan_progress_t* progress, void* context) {
  *(millpond_plan_progress_t*)context = *progress;
  return false;
}

static void test_options(void) {
  // Odd alignments keep the lower bound out of reach, so only the options end this search.
  start(kMost);
  for (int index = 0; index < kMost; ++index) {
    buffers[index].lower = index * 37 % 101;
    buffers[index].upper = buffers[index].lower + 1 + index * 13 % 29;
    buffers[index].size = (size_t)(1 + index * 7919 % 1009);
    buffers[index].alignment = (size_t)(50 + index % 47);
  }
  millpond_plan_progress_t seen = {0};
  millpond_plan_options_t options = {
      .struct_size = sizeof options, .progress = stop, .context = &seen};
  CHECK_OK(millpond_plan_memory(&problem, &options, &plan));
  CHECK(!plan.optimal && seen.struct_size == sizeof seen && seen.lower_bound_bytes > 0);

  options.has_time_limit = true;
  options.time_limit_seconds = -1;
  CHECK_FAILS(millpond_plan_memory(&problem, &options, &plan), INVALID_ARGUMENT, "time limit");
}

static void test_later_version(void) {
  struct {
    millpond_plan_buffer_t buffer;
    size_t later_field;
  } later[2];
  start(2);
  for (int index = 0; index < 2; ++index) {
    later[index].buffer = buffers[index];
    later[index].buffer.struct_size = sizeof later[0];
    later[index].later_field = 0;
  }
  problem.buffers = &later[0].buffer;
  CHECK_OK(solve());
  CHECK(arenas[0].size == 200);
  later[1].later_field = 1;
  CHECK_FAILS(solve(), NOT_SUPPORTED, "buffers[1]");
}

static void test_refusals(void) {
  start(2);
  CHECK_FAILS(millpond_plan_memory(NULL, NULL, &plan), INVALID_ARGUMENT, "millpond_plan_problem_t");
  CHECK_FAILS(millpond_plan_memory(&problem, NULL, NULL), INVALID_ARGUMENT, "millpond_plan_t");
  CHECK_FAILS(millpond_check_plan(&problem, NULL), INVALID_ARGUMENT, "millpond_plan_t");
  plan.placement_count = 1;
  CHECK_FAILS(solve(), INVALID_ARGUMENT, "needs 1 and 2");
  plan.arenas = NULL;
  CHECK_FAILS(solve(), INVALID_ARGUMENT, "`arenas` is null");
  buffers[1].gap_count = 1;
  CHECK_FAILS(solve(), INVALID_ARGUMENT, "buffers[1]: `gaps` is null");
  buffers[1].struct_size = 0;
  CHECK_FAILS(solve(), INVALID_ARGUMENT, "buffers[1]: `struct_size` is 0");
  problem.buffer_count = SIZE_MAX;
  CHECK_FAILS(solve(), INVALID_ARGUMENT, "at most");
}

void test_planning(void) {
  test_plan_and_check();
  test_constraints();
  test_memories();
  test_options();
  test_later_version();
  test_refusals();
}
