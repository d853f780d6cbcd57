#pragma once

#include <millpond/plan.h>

#include <string>
#include <string_view>
#include <vector>

#include "formats/input_error.h"
#include "formats/plan_table.h"

namespace millpond::formats {

inline constexpr size_t kMaxFileMemories = 256;
inline constexpr size_t kMaxMemoryNameBytes = 64;

struct ProblemFile {
  /// Not yet validated. Each buffer's name gives its id and line, so the planner's messages do too.
  PlanProblem problem;
  PlanTable table;
  /// Of a trace. Its plan holds only if they keep to the order of the rows.
  size_t stream_count = 0;
  /// As `Trace::warnings`.
  std::vector<std::string> warnings;
};

// Each reads the bytes of a file, as docs/file-formats.md describes it, and throws InputError. The
// problem has `memories`, then any others that the file names.

/// Reads a problem, or a trace as one.
ProblemFile parse_problem(std::string bytes, std::vector<PlanMemory> memories = {});

/// Reads a problem that must have the column `offset`.
ProblemFile parse_plan(std::string bytes, std::vector<PlanMemory> memories = {});

/// Reads a trace: a buffer lives from the number of its allocation's row to that of its free's.
/// `device` is that of `TraceRequest`.
ProblemFile parse_trace_as_problem(std::string bytes, std::vector<PlanMemory> memories,
                                   const std::string& device = {});

/// What a `PlanBuffer` from a file is called.
inline std::string name_of_row(std::string_view id, size_t line) {
  return shown(id).append(" (line ").append(std::to_string(line)).append(")");
}

}  // namespace millpond::formats
