// What a tag adds to an allocation and its free.

#include <millpond/tags.h>

#include <iostream>

#include "library_copy.h"
#include "millpond_contenders.h"
#include "rig.h"
#include "roster.h"
#include "suites/pair_race.h"
#include "suites/suite.h"

namespace millpond::bench {
namespace {

constexpr size_t kLargePairBytes = size_t{1} << 20;
constexpr size_t kPairsPerTurn = 1024;

/// The time of a pair in one turn, with `tag` current.
double time_turn(Contender& contender, std::span<const formats::TraceEvent> turn, const char* tag) {
  const TagScope scope(tag);
  check(scope.error());
  Block block;
  const Stopwatch watch;
  contender.replay(turn, {&block, 1});
  return ns_per_pair(watch.seconds(), kPairsPerTurn);
}

Figures measure_tags(const Cell& cell, const Options& options) {
  const Rig rig(options.device, 1);
  const Start start =
      cell.contender == kInTorch ? prepare_for_tensors(cell.contender) : prepare(cell.contender);
  const auto contender = start(rig.setting());
  std::vector<formats::TraceEvent> turn;
  for (size_t pair = 0; pair < kPairsPerTurn; ++pair) {
    for (const formats::Action action : {formats::Action::Allocate, formats::Action::Free}) {
      turn.push_back({std::stoul(cell.workload), 0, 0, action});
    }
  }
  // Once a process has used a tag, its untagged calls too look for one.
  const auto untagged = [&] { return time_turn(*contender, turn, nullptr); };
  const double before_ns = time_in_turns(options.duration_seconds / 2, untagged, untagged).first;
  const TurnTimes times = time_in_turns(options.duration_seconds, untagged,
                                        [&] { return time_turn(*contender, turn, "bench"); });
  if (value_of(tag_stats(options.device, "bench")).allocations == 0) {
    throw std::runtime_error("the tag was not used");
  }
  return {{"before_tags_ns", before_ns},
          {"untagged_ns", times.first},
          {"tagged_ns", times.second},
          {"ratio", times.ratio}};
}

void run_tags(const Options& options, Report& report) {
  std::cout << "## Tags\n\n";
  std::vector<std::string_view> contenders = {kBound, kRaw};
  // In a static build PyTorch's allocator has a library of its own, which this program's tag
  // misses.
  if (is_library_shared()) {
    contenders.push_back(kInTorch);
  }
  const Grid grid(
      kTagSuite.name,
      {{std::to_string(kPairBytes), "4 KiB"}, {std::to_string(kLargePairBytes), "1 MiB"}},
      contenders, options);
  grid.print(
      "Each cell: median ns per allocate + free before any tag is used, then with no tag and with "
      "one in turns; the median ratio of those two.",
      {{"before_tags_ns", 1}, {"untagged_ns", 1}, {"tagged_ns", 1}, {"ratio", 3}},
      Grid::Means::Omit);
  add_outcomes(report, grid);
  for (const std::string_view contender : contenders) {
    report.targets.push_back({std::string(contender) + ": a tagged pair over an untagged one",
                              Goal::AtMost, 1.25, grid.worst(contender, "ratio")});
  }
}

}  // namespace

const Suite kTagSuite = {"tags", run_tags, measure_tags};

}  // namespace millpond::bench
