// Random churn in this build beside an earlier one, each loaded several times as for the traces.

#include <algorithm>
#include <barrier>
#include <cmath>
#include <exception>
#include <iostream>
#include <numeric>
#include <thread>

#include "library_copy.h"
#include "rig.h"
#include "roster.h"
#include "suites/churner.h"
#include "suites/pair_race.h"
#include "suites/suite.h"

namespace millpond::bench {
namespace {

/// Threads that each do their part of one job after another. A pool treats a stream that changes
/// threads differently, so the turns of a measurement must not start new ones.
class Team {
 public:
  Team(const Rig& rig, size_t size) : results_(size), step_(static_cast<ptrdiff_t>(size) + 1) {
    failures_.resize(size);
    for (size_t index = 0; index < size; ++index) {
      threads_.emplace_back([this, &rig, index] {
        for (step_.arrive_and_wait(); job_; step_.arrive_and_wait()) {
          try {
            rig.enter();
            results_[index] = job_(index);
          } catch (...) {
            failures_[index] = std::current_exception();
          }
          step_.arrive_and_wait();
        }
      });
    }
  }
  ~Team() {
    job_ = nullptr;
    step_.arrive_and_wait();
  }

  /// The sum of what `job` returns for each thread's index.
  double run(std::function<double(size_t)> job) {
    job_ = std::move(job);
    step_.arrive_and_wait();
    step_.arrive_and_wait();
    for (const std::exception_ptr& failure : failures_) {
      if (failure != nullptr) {
        std::rethrow_exception(failure);
      }
    }
    return std::accumulate(results_.begin(), results_.end(), 0.0);
  }

 private:
  std::function<double(size_t)> job_;
  std::vector<double> results_;
  std::vector<std::exception_ptr> failures_;
  std::barrier<> step_;
  std::vector<std::jthread> threads_;
};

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
    return team_.run([&](size_t index) { return body(churners_[index]); });
  }

  const Rig& rig_;
  LibraryCopy copy_;
  std::unique_ptr<Contender> contender_;
  std::vector<Churner> churners_;
  Team team_{rig_, rig_.setting().streams.size()};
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
        4 * seconds, [&] { return copies[1 - ours].ns_per_pair_over(seconds / 4); },
        [&] { return copies[ours].ns_per_pair_over(seconds / 4); });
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
