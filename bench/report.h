#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cell.h"
#include "grid.h"

namespace millpond::bench {

enum class Goal : bool { AtLeast, AtMost };

struct Target {
  std::string name;
  Goal goal = Goal::AtLeast;
  double bound = 0;
  /// NaN if a cell that it needs failed or was not run.
  double measured = 0;
};

/// Everything that a run has found.
struct Report {
  /// What the run was made on, as labels and texts.
  std::vector<std::pair<std::string, std::string>> conditions;
  std::vector<Outcome> outcomes;
  std::vector<Target> targets;
};

void add_outcomes(Report& report, const Grid& grid);
void print_conditions(const Report& report);
void print_targets(const Report& report);
std::string to_json(const Report& report);

}  // namespace millpond::bench
