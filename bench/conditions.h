#pragma once

#include <string>
#include <vector>

#include "cell.h"
#include "report.h"

namespace millpond::bench {

/// Notes the hardware, the software and any setting that is not the default.
void add_conditions(Report& report, Device device, const std::vector<std::string>& absent);

}  // namespace millpond::bench
