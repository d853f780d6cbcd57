#include <iostream>

#include "core/sizes.h"
#include "rig.h"
#include "roster.h"
#include "stopwatch.h"
#include "suites/churner.h"
#include "suites/suite.h"

namespace millpond::bench {
namespace {

Figures measure_scaling(const Cell& cell, const Options& options) {
  const Rig rig(options.device, 1);
  const auto contender = prepare(cell.contender)(rig.setting());
  Churner churner(*contender, 0, {256, std::stoul(cell.workload)});
  const auto cost_with = [&](size_t live_blocks) {
    churner.warm_up(live_blocks, options.duration_seconds);
    const auto [pairs, seconds] = churner.run_for(options.duration_seconds / 2);
    return ns_per_pair(seconds, pairs);
  };
  const double few = cost_with(1'000);
  const double many = cost_with(100'000);
  return {
      {"ns_per_pair_1000", few},
      {"ns_per_pair_100000", many},
      {"cost_ratio", many / few},
      {"reserved_over_live", ratio(contender->peak_reserved_bytes(), churner.peak_live_bytes())}};
}

void run_scaling(const Options& options, Report& report) {
  std::cout << "## Many live blocks\n\n";
  const std::vector<Workload> workloads = {{std::to_string(64 * kKiB), "256 B to 64 KiB"},
                                           {std::to_string(kMiB), "256 B to 1 MiB"}};
  // The arena searches a list of all its large blocks at each call, and is not meant for so many.
  std::vector<std::string_view> contenders = pools();
  std::erase(contenders, kRmmArena);
  const Grid grid(kScalingSuite.name, workloads, contenders, options);
  grid.print(
      "A random live block is replaced, with a log-uniform size. Each cell: ns per pair with 1,000 "
      "live blocks, and with 100,000; their ratio; peak reserved / peak live. rmm-sized is given "
      "half of the free memory.",
      {{"ns_per_pair_1000", 1},
       {"ns_per_pair_100000", 1},
       {"cost_ratio", 2},
       {"reserved_over_live", 3}},
      Grid::Means::Omit);
  add_outcomes(report, grid);

  for (const std::string_view contender : {kBound, kRaw}) {
    const std::vector<double> ratios = grid.column(contender, "cost_ratio");
    for (size_t row = 0; row < workloads.size(); ++row) {
      report.targets.push_back({std::string(contender) + ": cost with 100,000 live blocks over " +
                                    "1,000, " + workloads[row].label,
                                Goal::AtMost, 2, ratios[row]});
    }
  }
}

}  // namespace

const Suite kScalingSuite = {"scaling", run_scaling, measure_scaling};

}  // namespace millpond::bench
