// Random churn in this build beside an earlier one, each loaded several times as for the traces.

#include <algorithm>
#include <cmath>
#include <future>
#include <iostream>
#include <latch>

#include "library_copy.h"
#include "rig.h"
#include "roster.h"
#include "suites/churner.h"
#include "suites/pair_race.h"
#include "suites/suite.h"

namespace millpond::bench {
namespace {

/// A new copy of a library, with a churner for each of the rig's streams.
class ChurningCopy {
 public:
  ChurningCopy(const std::string& path, bool is_bound, const Rig& rig, double seconds)
      : rig_(rig),
        copy_(path),
        contender_(is_bound ? copy_.start_bound(rig.setting()) : copy_.start_raw(rig.setting())) {
    for (size_t stream = 0; stream < rig.setting().streams.size(); ++stream) {
      churners_.emplace_back(*contender_, stream, kChurnSizes);
    }
    on_each_thread([&](Churner& churner) {
      churner.warm_up(kChurnSlots, seconds);
      return 0.0;
    });
  }

  /// Churns on all threads at once, and returns the time over the pairs of them all.
  double ns_per_pair_over(double seconds) {
    return 1 / on_each_thread([&](Churner& churner) {
             const Churner::Run run = churner.run_for(seconds);
             return 1 / ns_per_pair(run.seconds, run.pairs);
           });
  }

  /// Returns peak reserved / the sum of the threads' peak live, and gives all memory back.
  double finish() {
    size_t live = 0;
    for (Churner& churner : churners_) {
      live += churner.peak_live_bytes();
    }
    const size_t reserved = contender_->peak_reserved_bytes();
    std::ranges::for_each(churners_, &Churner::free_all);
    copy_.trim(rig_.setting().device);
    return ratio(reserved, live);
  }

 private:
  /// The sum of what `body` returns.
  double on_each_thread(const std::function<double(Churner&)>& body) {
    std::latch started(std::ssize(churners_));
    std::vector<std::future<double>> threads;
    threads.reserve(churners_.size());
    for (Churner& churner : churners_) {
      threads.push_back(std::async(std::launch::async, [&, own = &churner] {
        started.arrive_and_wait();
        rig_.enter();
        return body(*own);
      }));
    }
    double sum = 0;
    for (std::future<double>& thread : threads) {
      sum += thread.get();
    }
    return sum;
  }

  const Rig& rig_;
  LibraryCopy copy_;
  std::unique_ptr<Contender> contender_;
  std::vector<Churner> churners_;
};

/// A workload is "b" for bound streams or "r" for raw ones, and then the number of threads.
Figures measure_baseline_churn(const Cell& cell, const Options& options) {
  const Rig rig(options.device, std::stoul(cell.workload.substr(1)));
  const double seconds = options.duration_seconds / 2;
  Figures figures;
  const auto add_to_geometric_mean = [&](const char* name, double value) {
    figures.try_emplace(name, 1).first->second *=
        std::pow(value, 1 / static_cast<double>(options.loads));
  };
  for (size_t load = 0; load < options.loads; ++load) {
    const size_t ours = load % 2;
    const auto start = [&](size_t side) {
      return ChurningCopy(side == ours ? linked_library_path() : options.baseline,
                          cell.workload[0] == 'b', rig, seconds);
    };
    std::array copies = {start(0), start(1)};
    const TurnTimes times = time_in_turns(
        2 * seconds, [&] { return copies[1 - ours].ns_per_pair_over(seconds / 16); },
        [&] { return copies[ours].ns_per_pair_over(seconds / 16); });
    add_to_geometric_mean("old_ns", times.first);
    add_to_geometric_mean("new_ns", times.second);
    add_to_geometric_mean("ratio", times.ratio);
    add_to_geometric_mean("old_reserved_over_live", copies[1 - ours].finish());
    add_to_geometric_mean("new_reserved_over_live", copies[ours].finish());
  }
  figures["reserved_ratio"] = figures["new_reserved_over_live"] / figures["old_reserved_over_live"];
  return figures;
}

void run_baseline_churn(const Options& options, Report& report) {
  if (options.baseline.empty()) {
    return;
  }
  std::cout << "## Random churn beside the baseline\n\nBoth libraries are in one process, and take "
               "turns at the churn suite's work.\n\n";
  const Grid grid(kBaselineChurnSuite.name,
                  {{"b1", "bound, 1 thread"},
                   {"r1", "raw, 1 thread"},
                   {"b8", "bound, 8 threads"},
                   {"r8", "raw, 8 threads"}},
                  {kBaseline}, options);
  grid.print("Each cell: ns per pair of all threads, new and old; the median of their ratio.",
             {{"new_ns", 1}, {"old_ns", 1}, {"ratio", 3}}, Grid::Means::Omit);
  grid.print(
      "Each cell: peak reserved / the sum of the threads' peak live, new and old; their ratio.",
      {{"new_reserved_over_live", 3}, {"old_reserved_over_live", 3}, {"reserved_ratio", 3}},
      Grid::Means::Omit);
  add_outcomes(report, grid);
  report.targets.push_back({"Churn: worst time over the baseline's", Goal::AtMost, 1.03,
                            grid.worst(kBaseline, "ratio")});
  report.targets.push_back({"Churn: worst reserved / live over the baseline's", Goal::AtMost, 1.03,
                            grid.worst(kBaseline, "reserved_ratio")});
}

}  // namespace

const Suite kBaselineChurnSuite = {"baseline-churn", run_baseline_churn, measure_baseline_churn};

}  // namespace millpond::bench
