#include "plan/validate.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/failure.h"

namespace millpond::plan {
namespace {

const char* fault_in_gaps(const PlanBuffer& buffer) {
  std::vector<PlanGap> gaps = buffer.gaps;
  std::sort(gaps.begin(), gaps.end(), [](const PlanGap& a, const PlanGap& b) {
    return std::pair(a.lower, a.upper) < std::pair(b.lower, b.upper);
  });
  int64_t reached = buffer.lower;
  for (const PlanGap& gap : gaps) {
    if (gap.upper < gap.lower) {
      return "a gap ends before it starts";
    }
    if (gap.lower < buffer.lower || gap.upper > buffer.upper) {
      return "a gap lies outside its lifetime";
    }
    if (gap.lower < std::exchange(reached, gap.upper)) {
      return "two of its gaps overlap";
    }
    if (gap.window_start > gap.window_end || gap.window_end > buffer.size) {
      return "a gap's window is reversed, or lies outside the buffer";
    }
  }
  return nullptr;
}

const char* fault_in(const PlanProblem& problem, const PlanBuffer& buffer) {
  if (buffer.upper < buffer.lower) {
    return "its lifetime ends before it starts";
  }
  if (buffer.alignment == 0) {
    return "its alignment is 0";
  }
  if (buffer.offset && *buffer.offset % buffer.alignment != 0) {
    return "its fixed offset is not a multiple of its alignment";
  }
  if (buffer.memory && *buffer.memory >= std::max<size_t>(problem.memories.size(), 1)) {
    return "it names a memory that the problem does not have";
  }
  if (!std::isfinite(buffer.weight)) {
    return "its weight is not a finite number";
  }
  if (buffer.alias) {
    if (buffer.alias->parent >= problem.buffers.size()) {
      return "it is an alias of a buffer that the problem does not have";
    }
    const size_t room = problem.buffers[buffer.alias->parent].size;
    if (buffer.alias->offset > room || buffer.size > room - buffer.alias->offset) {
      return "it runs past the end of the buffer that it is an alias of";
    }
  }
  return fault_in_gaps(buffer);
}

Error refuse_cycles(const PlanProblem& problem) {
  // Each walk marks its path with its own number, and stops at any path walked before.
  std::vector<uint32_t> walk(problem.buffers.size(), 0);
  for (uint32_t first = 0; first < walk.size(); ++first) {
    size_t at = first;
    for (; walk[at] == 0 && problem.buffers[at].alias; at = problem.buffers[at].alias->parent) {
      walk[at] = first + 1;
    }
    if (walk[at] == first + 1) {
      return refuse(problem, at, "it is an alias of itself, directly or through others");
    }
  }
  return Error::Ok;
}

}  // namespace

std::string buffer_name(const PlanProblem& problem, size_t buffer) {
  const std::string& name = problem.buffers[buffer].name;
  return "buffer " + (name.empty() ? std::to_string(buffer) : name.substr(0, 96));
}

std::string memory_name(const PlanProblem& problem, size_t memory) {
  const bool named = memory < problem.memories.size() && !problem.memories[memory].name.empty();
  return "memory " + (named ? problem.memories[memory].name.substr(0, 96) : std::to_string(memory));
}

Error refuse(const PlanProblem& problem, size_t buffer, const std::string& cause) {
  return fail(Error::InvalidArgument, "%s: %s", buffer_name(problem, buffer).c_str(),
              cause.c_str());
}

Error validate(const PlanProblem& problem) {
  size_t gaps = 0;
  for (const PlanBuffer& buffer : problem.buffers) {
    gaps += buffer.gaps.size();
  }
  if (std::max(problem.buffers.size(), gaps) > kMaxPlanBuffers) {
    return fail(Error::InvalidArgument, "a problem may have at most %zu buffers, and as many gaps",
                kMaxPlanBuffers);
  }
  size_t total = 0;
  size_t highest_fixed = 0;
  for (size_t index = 0; index < problem.buffers.size(); ++index) {
    const PlanBuffer& buffer = problem.buffers[index];
    if (const char* fault = fault_in(problem, buffer)) {
      return refuse(problem, index, fault);
    }
    const size_t fixed = std::max(highest_fixed, buffer.offset.value_or(0));
    for (const size_t bytes : {buffer.size, buffer.alignment - 1, fixed - highest_fixed}) {
      if (bytes > kMaxPlanBytes - total) {
        return refuse(problem, index, "with it the sizes overflow the limit of 2^62 bytes in all");
      }
      total += bytes;
    }
    highest_fixed = fixed;
  }
  return refuse_cycles(problem);
}

}  // namespace millpond::plan
