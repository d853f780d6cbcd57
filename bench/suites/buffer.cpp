#include <iostream>

#include "core/sizes.h"
#include "rig.h"
#include "roster.h"
#include "stopwatch.h"
#include "suites/churner.h"
#include "suites/suite.h"

namespace millpond::bench {
namespace {

Figures measure_buffer(const Cell& cell, const Options& options) {
  const size_t bytes = std::stoul(cell.workload);
  const Rig rig(options.device, 1);
  const auto contender = prepare(cell.contender)(rig.setting());
  Churner churner(*contender, 0, {bytes, bytes});
  churner.warm_up(1, options.duration_seconds);
  const auto [pairs, seconds] = churner.run_for(options.duration_seconds);

  Figures figures = {{"ns_per_pair", ns_per_pair(seconds, pairs)}};
  if (const size_t reserved = contender->peak_reserved_bytes()) {
    figures["peak_reserved_mib"] = mebibytes(reserved);
  }
  return figures;
}

void run_buffer(const Options& options, Report& report) {
  std::cout << "## One buffer at a time\n\n";
  const Grid grid(kBufferSuite.name, {{std::to_string(2 * kMiB), "2 MiB"}}, {kBuffer, kCudaMalloc},
                  options);
  grid.print("Each cell: ns per create + destroy, with no stream; peak reserved MiB.",
             {{"ns_per_pair", 1}, {"peak_reserved_mib", 0}}, Grid::Means::Omit);
  add_outcomes(report, grid);
  report.targets.push_back(
      {"DeviceMemoryBuffer of 2 MiB: speed over cudaMalloc + cudaFree", Goal::AtLeast, 50,
       grid.worst(kCudaMalloc, "ns_per_pair") / grid.worst(kBuffer, "ns_per_pair")});
}

}  // namespace

const Suite kBufferSuite = {"buffer", run_buffer, measure_buffer};

}  // namespace millpond::bench
