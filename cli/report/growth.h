#pragma once

#include <vector>

#include "cli/report/report.h"

namespace millpond::cli {

/// The source lines of a trace whose live bytes keep growing, those that gained most first.
/// docs/recording.md has the rule.
std::vector<Growth> find_growth(const Report& report);

}  // namespace millpond::cli
