#pragma once

#include <string>

#include "formats/problem.h"

namespace millpond::formats {

/// The plan file that keeps each buffer's pin and memory, with 0 for those that have none.
inline std::string rewritten(const ProblemFile& file) {
  Plan plan;
  for (const PlanBuffer& buffer : file.problem.buffers) {
    plan.placements.push_back({buffer.memory.value_or(0), buffer.offset.value_or(0), buffer.size});
  }
  return file.table.filled(file.problem, plan);
}

}  // namespace millpond::formats
