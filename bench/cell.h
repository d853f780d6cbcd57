#pragma once

#include <millpond/device.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace millpond::bench {

struct Options {
  Device device;
  std::vector<std::string> traces;
  /// Those that were asked for and are present.
  std::vector<std::string> contenders;
  double duration_seconds = 0.3;
  double timeout_seconds = 60;
  /// Divides the sizes of the servers suite.
  size_t shrink = 1;
};

/// One contender on one workload: what one process measures.
struct Cell {
  std::string suite;
  std::string workload;
  std::string contender;
};

using Figures = std::map<std::string, double, std::less<>>;

struct Outcome {
  Cell cell;
  Figures figures;
  /// Empty if the cell ran to its end.
  std::string failure;
};

/// Runs this program again to measure `cell`, so that no allocator meets another's memory, and a
/// crash or a hang costs only that cell.
Outcome run_in_new_process(const Cell& cell, const Options& options);

/// The other side of `run_in_new_process`: hands back what `measure` returns, and ends the process.
[[noreturn]] void answer_and_exit(const std::function<Figures()>& measure);

}  // namespace millpond::bench
