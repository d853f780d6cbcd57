#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cell.h"
#include "formats/trace.h"
#include "grid.h"
#include "rig.h"

namespace millpond::bench {

/// A row for each trace.
std::vector<Workload> trace_workloads(const Options& options);

/// Starts the contender and runs the trace four times: once cold, then three times warm.
Figures measure_passes(const formats::Trace& trace, std::string_view contender_name,
                       const Rig& rig);

/// Prints what `measure_passes` found, with the pool's own figures for Millpond.
void print_passes(const Grid& grid);

}  // namespace millpond::bench
