#pragma once

#include "cli/commands.h"
#include "cli/report/report.h"

namespace millpond::cli {

/// Adds a trace's refusals and source lines to what the command prints.
void add_findings(const Report& report, Output& output);

}  // namespace millpond::cli
