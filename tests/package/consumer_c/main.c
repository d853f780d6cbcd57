#include <millpond/c_api.h>
#include <stdio.h>

// The pool and the planner between them need every library that a static link must name.
int main(void) {
  const millpond_device_t cpu = {MILLPOND_DEVICE_CPU, 0};
  const millpond_plan_buffer_t buffer = {.struct_size = sizeof buffer, .upper = 1, .size = 4096};
  const millpond_plan_problem_t problem = {sizeof problem, &buffer, 1, NULL, 0};
  millpond_plan_arena_t arena;
  millpond_plan_placement_t placement;
  millpond_plan_t plan = {sizeof plan, false, &arena, 1, &placement, 1};
  millpond_pool_stats_t stats = {.struct_size = sizeof stats};
  void* block;

  if (millpond_plan_memory(&problem, NULL, &plan) != MILLPOND_OK ||
      millpond_allocate_async(&block, arena.size, 0, cpu, NULL) != MILLPOND_OK ||
      millpond_pool_stats(cpu, &stats) != MILLPOND_OK) {
    fprintf(stderr, "%s\n", millpond_last_error_message());
    return 1;
  }
  millpond_deallocate(block, cpu);
  return stats.live_bytes == 4096 ? 0 : 1;
}
