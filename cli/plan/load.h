#pragma once

#include <millpond/result.h>

#include <optional>
#include <string>
#include <vector>

#include "core/sizes.h"
#include "formats/problem.h"

namespace millpond::cli {

/// The arguments that `plan` and `check` share.
struct ProblemSource {
  std::string path;
  std::optional<size_t> capacity;
  /// Each is NAME[=CAPACITY][@DEVICE].
  std::vector<std::string> memories;
  /// If not empty, the file must be a trace.
  std::string trace_device;
};

using ProblemParser = formats::ProblemFile (*)(std::string, std::vector<PlanMemory>);

/// Reads the file, and gives its problem at least one memory. Throws CommandError.
formats::ProblemFile load_problem(const ProblemSource& source, ProblemParser parse);

/// Throws the library's last failure, with the file's name, if it says the problem is malformed.
void require_well_formed(const ProblemSource& source, Error error);

}  // namespace millpond::cli
