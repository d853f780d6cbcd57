#include "cli/plan/take_plan.h"

#include <algorithm>
#include <utility>

namespace millpond::cli {

std::string take_plan(PlanProblem& problem, Plan& plan) {
  for (const PlanMemory& memory : problem.memories) {
    plan.arenas.push_back({memory.device});
  }
  for (PlanBuffer& buffer : problem.buffers) {
    if (!buffer.offset || (!buffer.memory && problem.memories.size() > 1)) {
      return "buffer " + buffer.name + (buffer.offset ? " has no memory" : " has no offset");
    }
    const size_t offset = *std::exchange(buffer.offset, std::nullopt);
    const uint32_t memory = buffer.memory.value_or(0);
    plan.placements.push_back({memory, offset, buffer.size});
    // The arena stops at the capacity, so that the fault names the buffer which runs past it.
    const size_t capacity = problem.memories[memory].capacity.value_or(SIZE_MAX);
    size_t& size = plan.arenas[memory].size;
    size = std::max(size, std::min(offset + buffer.size, capacity));
  }
  return {};
}

}  // namespace millpond::cli
