// What thousands of streams add to an allocation and its free.

#include <iostream>

#include "core/sizes.h"
#include "rig.h"
#include "roster.h"
#include "stopwatch.h"
#include "suites/suite.h"

namespace millpond::bench {
namespace {

constexpr size_t kFewStreams = 40;
constexpr size_t kManyStreams = 4000;
/// Pairs between two readings of the clock.
constexpr size_t kPairsPerReading = 400;

struct StreamsRun {
  double ns_per_pair = 0;
  size_t peak_reserved_bytes = 0;
};

/// Makes a pair on each stream in turn. The first pass, which is not timed, brings every stream
/// into use.
StreamsRun run_in_turn(const Cell& cell, const Options& options, Setting setting, size_t streams) {
  setting.streams.resize(streams);
  const auto contender = prepare(cell.contender)(setting);
  std::vector<formats::TraceEvent> pass;
  for (size_t pair = 0; pair < kManyStreams; ++pair) {
    for (const formats::Action action : {formats::Action::Allocate, formats::Action::Free}) {
      pass.push_back({std::stoul(cell.workload), 0, static_cast<uint16_t>(pair % streams), action});
    }
  }
  Block block;
  contender->replay(pass, {&block, 1});
  size_t next = 0;
  const auto ns_over = [&](double seconds) {
    size_t pairs = 0;
    const Stopwatch watch;
    for (; pairs == 0 || watch.seconds() < seconds; pairs += kPairsPerReading) {
      contender->replay(std::span(pass).subspan(next, 2 * kPairsPerReading), {&block, 1});
      next = (next + 2 * kPairsPerReading) % pass.size();
    }
    return ns_per_pair(watch.seconds(), pairs);
  };
  ns_over(options.duration_seconds / 2);
  const double ns = ns_over(options.duration_seconds);
  return {ns, contender->peak_reserved_bytes()};
}

Figures measure_streams(const Cell& cell, const Options& options) {
  const Rig rig(options.device, kManyStreams);
  // The few go first, since a pool remembers the streams that it has met.
  const StreamsRun few = run_in_turn(cell, options, rig.setting(), kFewStreams);
  const StreamsRun many = run_in_turn(cell, options, rig.setting(), kManyStreams);
  return {{"ns_per_pair_40", few.ns_per_pair},
          {"ns_per_pair_4000", many.ns_per_pair},
          {"cost_ratio", many.ns_per_pair / few.ns_per_pair},
          {"reserved_mib_40", mebibytes(few.peak_reserved_bytes)},
          {"reserved_mib_4000", mebibytes(many.peak_reserved_bytes)}};
}

void run_streams(const Options& options, Report& report) {
  std::cout << "## Many streams\n\nOne thread allocates and frees a block on each stream in "
               "turn.\n\n";
  const Grid grid(kStreamSuite.name,
                  {{std::to_string(4 * kKiB), "4 KiB"}, {std::to_string(kMiB), "1 MiB"}},
                  {kBound, kRaw}, options);
  grid.print("Each cell: ns per pair with 40 streams, and with 4,000; their ratio.",
             {{"ns_per_pair_40", 1}, {"ns_per_pair_4000", 1}, {"cost_ratio", 2}},
             Grid::Means::Omit);
  grid.print("Peak reserved, MiB, with 40 streams and with 4,000.",
             {{"reserved_mib_40", 0}, {"reserved_mib_4000", 0}}, Grid::Means::Omit);
  add_outcomes(report, grid);
  for (const std::string_view contender : {kBound, kRaw}) {
    report.targets.push_back({std::string(contender) + ": a pair with 4,000 streams over 40",
                              Goal::AtMost, 5, grid.worst(contender, "cost_ratio")});
  }
}

}  // namespace

const Suite kStreamSuite = {"streams", run_streams, measure_streams};

}  // namespace millpond::bench
