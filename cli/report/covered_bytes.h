#pragma once

#include <vector>

#include "cli/report/report.h"

namespace millpond::cli {

/// For each step, the bytes that lie in any of the areas. Those that aliases share count once.
std::vector<size_t> covered_bytes(const std::vector<Area>& areas, size_t steps);

}  // namespace millpond::cli
