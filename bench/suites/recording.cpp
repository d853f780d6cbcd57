#include <millpond/trace.h>
#include <unistd.h>

#include <filesystem>
#include <iostream>

#include "core/sizes.h"
#include "rig.h"
#include "roster.h"
#include "stopwatch.h"
#include "suites/churner.h"
#include "suites/suite.h"

namespace millpond::bench {
namespace {

void require(Error error) {
  if (error != Error::Ok) {
    throw std::runtime_error(last_error_message());
  }
}

// The loop does nothing else, so it also pays for whatever the writing thread cannot keep up with.
Figures measure_recording(const Cell& cell, const Options& options) {
  const Rig rig(options.device, 1);
  const auto contender = prepare(cell.contender)(rig.setting());
  Churner churner(*contender, 0, {256, kMiB});
  churner.warm_up(64, options.duration_seconds);
  const auto time = [&] {
    const auto [pairs, seconds] = churner.run_for(options.duration_seconds);
    return ns_per_pair(seconds, pairs) / 2;
  };
  const double off = time();
  const std::filesystem::path file =
      std::filesystem::temp_directory_path() / ("millpond-bench-" + std::to_string(getpid()));
  require(start_trace(file.c_str()));
  std::filesystem::remove(file);
  const double on = time();
  require(stop_trace());
  return {{"off_ns", off}, {"on_ns", on}, {"added_ns", on - off}};
}

void run_recording(const Options& options, Report& report) {
  std::cout << "## Recording\n\n";
  const Grid grid(kRecordingSuite.name, {{"churn", "64 live blocks"}}, {kBound, kRaw}, options);
  grid.print("Each cell: ns per event with no trace, and with one.", {{"off_ns", 1}, {"on_ns", 1}},
             Grid::Means::Omit);
  add_outcomes(report, grid);
  report.targets.push_back({"Recording: ns added to an event on a bound stream", Goal::AtMost, 100,
                            grid.worst(kBound, "added_ns")});
}

}  // namespace

const Suite kRecordingSuite = {"recording", run_recording, measure_recording};

}  // namespace millpond::bench
