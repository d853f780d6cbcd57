#include <iostream>

#include "roster.h"
#include "suites/scaled_trace.h"
#include "suites/suite.h"
#include "suites/trace_passes.h"

namespace millpond::bench {
namespace {

constexpr size_t kTimedPasses = 8;

Figures measure_new_sizes(const Cell& cell, const Options& options) {
  const formats::Trace trace = formats::read_trace(cell.workload);
  // All are made first, so that no allocator has a pause between passes to work in.
  std::vector<formats::Trace> scaled_traces(kTimedPasses + 1);
  Passes passes;
  for (formats::Trace& pass : scaled_traces) {
    pass = scale_sizes(trace, /*seed=*/passes.size());
    passes.push_back(&pass);
  }
  const Rig rig(options.device, trace.stream_count);
  return measure_passes(passes, cell.contender, prepare(cell.contender), rig);
}

void add_new_size_targets(const Grid& grid, Report& report) {
  const auto speed = [&](std::string_view name) {
    return 1 / grid.geometric_mean(name, "mean_ns_per_pair");
  };
  const Leader peer = fastest_peer(speed);
  for (const std::string_view name : {kBound, kRaw}) {
    const std::string subject = "New sizes, " + std::string(name) + ": ";
    report.targets.push_back(
        {subject + "speed over " + peer.description, Goal::AtLeast, 1, speed(name) / peer.speed});
    report.targets.push_back({subject + "reserved / live, geometric mean", Goal::AtMost, 1.03,
                              grid.geometric_mean(name, "reserved_over_live")});
  }
}

void run_new_sizes(const Options& options, Report& report) {
  std::cout
      << "## Traces with sizes that never repeat\n\nIn each pass, every distinct size is scaled "
         "anew by a random factor from 0.8 to 1. All contenders meet the same sizes.\n\n";
  const Grid grid(kNewSizeSuite.name, trace_workloads(options), pools(), options,
                  {kTorch, kTorchExpandable, kRmm, kRmmSized, kRmmArena});
  // The mean comes first: what new sizes cost is rare stalls, which a median would leave out.
  grid.print("Allocate + free, ns: the mean of passes 2 to 8.", {{"mean_ns_per_pair", 0}},
             Grid::Means::Show);
  grid.print("Allocate + free, ns: the median of passes 2 to 8.", {{"ns_per_pair", 0}},
             Grid::Means::Show);
  print_slowest_call(grid);
  print_memory(grid);
  print_driver_calls(grid, kTimedPasses);
  add_outcomes(report, grid);
  add_new_size_targets(grid, report);
}

}  // namespace

const Suite kNewSizeSuite = {"new-sizes", run_new_sizes, measure_new_sizes, /*needs_traces=*/true};

}  // namespace millpond::bench
