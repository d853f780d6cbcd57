// This build beside an earlier one. Where a library's code and data happen to lie changes its speed
// by more than one round differs from the next. So both are loaded in the same way, several times,
// and the confidence interval comes from how those loads differ.

#include <millpond/pool.h>

#include <cmath>
#include <iostream>
#include <numeric>

#include "library_copy.h"
#include "millpond_contenders.h"
#include "roster.h"
#include "suites/paired_replay.h"
#include "suites/suite.h"
#include "suites/trace_passes.h"

namespace millpond::bench {
namespace {

constexpr size_t kMemoryPasses = 5;

/// A way to call the pool.
struct Route {
  const char* name;
  const char* label;
  bool is_on_null_stream;
  std::unique_ptr<Contender> (LibraryCopy::*start)(const Setting& setting) const;
};

constexpr std::array kRoutes = {
    Route{"bound", "bound", false, &LibraryCopy::start_bound},
    Route{"raw", "raw", false, &LibraryCopy::start_raw},
    Route{"bound_null", "bound, null stream", true, &LibraryCopy::start_bound},
    Route{"raw_null", "raw, null stream", true, &LibraryCopy::start_raw},
};

std::string of_route(const Route& route, const char* figure) {
  return route.name + std::string(".") + figure;
}

/// Throws unless each copy's calls reach its own pool, and no other.
void check_pools_are_apart(const std::array<LibraryCopy, 2>& copies,
                           const std::array<std::unique_ptr<Contender>, 2>& contenders,
                           Device device) {
  constexpr std::array kPair = {formats::TraceEvent{1, 0, 0, formats::Action::Allocate},
                                formats::TraceEvent{1, 0, 0, formats::Action::Free}};
  const auto counts = [&] {
    return std::array{copies[0].allocations(device), copies[1].allocations(device),
                      value_of(pool_stats(device)).allocations};
  };
  for (size_t side = 0; side < 2; ++side) {
    auto expected = counts();
    ++expected[side];
    Block block;
    contenders[side]->replay(kPair, {&block, 1});
    if (counts() != expected) {
      throw std::runtime_error("the two libraries do not have a pool each");
    }
  }
}

/// The routes on one kind of stream, with a new copy of each library.
void measure_load(const formats::Trace& trace, bool on_null_stream, bool is_new_first,
                  const Rig& rig, const Options& options,
                  std::array<std::vector<PairedTimes>, kRoutes.size()>& times) {
  const std::string ours = linked_library_path();
  const std::array copies = {LibraryCopy(is_new_first ? ours : options.baseline),
                             LibraryCopy(is_new_first ? options.baseline : ours)};
  for (size_t route = 0; route < kRoutes.size(); ++route) {
    if (kRoutes[route].is_on_null_stream != on_null_stream) {
      continue;
    }
    const auto start = kRoutes[route].start;
    const std::array contenders = {(copies[0].*start)(rig.setting()),
                                   (copies[1].*start)(rig.setting())};
    const PairedTimes paired =
        replay_in_turns(trace, contenders, rig, options.duration_seconds / 6);
    check_pools_are_apart(copies, contenders, options.device);
    times[route].push_back(
        is_new_first
            ? paired
            : PairedTimes{{paired.ns_per_pair[1], paired.ns_per_pair[0]}, 1 / paired.ratio});
  }
  for (const LibraryCopy& copy : copies) {
    copy.trim(options.device);
  }
}

/// Peak reserved / peak live in a new copy of a library, alone on the device.
double reserved_over_live(const std::string& library, const formats::Trace& trace,
                          const Route& route, const Rig& rig) {
  const LibraryCopy copy(library);
  const auto contender = (copy.*route.start)(rig.setting());
  std::vector<Block> blocks(trace.slot_count);
  for (size_t pass = 0; pass < kMemoryPasses; ++pass) {
    contender->replay(trace.events, blocks);
    rig.synchronize();
  }
  const size_t reserved = contender->peak_reserved_bytes();
  copy.trim(rig.setting().device);
  return ratio(reserved, trace.peak_live_bytes);
}

void add_memory(const formats::Trace& trace, const Route& route, const Rig& rig,
                const Options& options, Figures& figures) {
  const double ours = reserved_over_live(linked_library_path(), trace, route, rig);
  const double theirs = reserved_over_live(options.baseline, trace, route, rig);
  figures[of_route(route, "new_reserved_over_live")] = ours;
  figures[of_route(route, "old_reserved_over_live")] = theirs;
  figures[of_route(route, "reserved_ratio")] = ours / theirs;
}

void add_route(const Route& route, const std::vector<PairedTimes>& loads, Figures& figures) {
  const auto count = static_cast<double>(loads.size());
  const auto mean = [&](auto value_in) {
    return std::transform_reduce(loads.begin(), loads.end(), 0.0, std::plus(), value_in) / count;
  };
  const double log_ratio = mean([](const PairedTimes& load) { return std::log(load.ratio); });
  const double spread =
      mean([&](const PairedTimes& load) { return std::pow(std::log(load.ratio) - log_ratio, 2); });
  figures[of_route(route, "new_ns")] =
      mean([](const PairedTimes& load) { return load.ns_per_pair[0]; });
  figures[of_route(route, "old_ns")] =
      mean([](const PairedTimes& load) { return load.ns_per_pair[1]; });
  figures[of_route(route, "ratio")] = std::exp(log_ratio);
  figures[of_route(route, "variance_of_log_ratio")] = spread / (count - 1);
}

Figures measure_baseline(const Cell& cell, const Options& options) {
  const formats::Trace trace = formats::read_trace(cell.workload);
  std::array<std::vector<PairedTimes>, kRoutes.size()> times;
  Figures figures;
  for (const bool on_null_stream : {false, true}) {
    const Rig rig = on_null_stream ? Rig::on_null_stream(options.device, trace.stream_count)
                                   : Rig(options.device, trace.stream_count);
    for (size_t load = 0; load < options.loads; ++load) {
      measure_load(trace, on_null_stream, load % 2 == 0, rig, options, times);
    }
    for (const Route& route : kRoutes) {
      if (!on_null_stream && !route.is_on_null_stream) {
        add_memory(trace, route, rig, options, figures);
      }
    }
  }
  for (size_t route = 0; route < kRoutes.size(); ++route) {
    add_route(kRoutes[route], times[route], figures);
  }
  return figures;
}

/// Student's t for a two-sided 95%, within 1%: from its series, which is poor below three.
double t_95(double freedom) {
  if (freedom < 3) {
    return freedom < 2 ? 12.71 : 4.30;
  }
  return 1.96 + (2.372 + (2.823 + 2.556 / freedom) / freedom) / freedom;
}

/// The factor by which the geometric mean of the traces' ratios may be out, either way.
double margin_of(const Grid& grid, const Route& route, size_t loads) {
  const std::vector<double> variances =
      grid.column(kBaseline, of_route(route, "variance_of_log_ratio"));
  const auto traces = static_cast<double>(variances.size());
  const double error = std::sqrt(std::reduce(variances.begin(), variances.end())) / traces;
  return std::exp(t_95(traces * static_cast<double>(loads - 1)) * error);
}

void print_each_trace(const Grid& grid, const std::vector<Workload>& workloads) {
  std::vector<std::vector<std::string>> rows = {{""}};
  for (const Workload& workload : workloads) {
    rows.push_back({workload.label});
  }
  for (const Route& route : kRoutes) {
    rows.front().emplace_back(route.label);
    const std::vector<double> ratios = grid.column(kBaseline, of_route(route, "ratio"));
    for (size_t row = 0; row < ratios.size(); ++row) {
      rows[row + 1].push_back(format_number(ratios[row], 2));
    }
  }
  std::cout << "Time, new / old, on each trace.\n\n";
  print_markdown_table(rows);
}

void report_memory(const Grid& grid, Report& report) {
  for (const Route& route : kRoutes) {
    if (route.is_on_null_stream) {
      continue;
    }
    const std::string ratios = of_route(route, "reserved_ratio");
    grid.print("Peak reserved / peak live, " + std::string(route.label) + ": new, old, new / old.",
               {{of_route(route, "new_reserved_over_live"), 3},
                {of_route(route, "old_reserved_over_live"), 3},
                {ratios, 3}},
               Grid::Means::Show);
    report.targets.push_back(
        {"Reserved / live over the baseline's, " + std::string(route.label) + ": the worst trace",
         Goal::AtMost, 1.03, grid.worst(kBaseline, ratios)});
  }
}

void run_baseline(const Options& options, Report& report) {
  if (options.baseline.empty()) {
    return;
  }
  const std::vector<Workload> workloads = trace_workloads(options);
  std::cout << "## This build beside the baseline\n\nBoth libraries are in one process, and take "
               "turns at each trace through the C interface. Each of "
            << options.loads << " loads of the two gives the median ratio of its rounds.\n\n";
  const Grid grid(kBaselineSuite.name, workloads, {kBaseline}, options);
  add_outcomes(report, grid);

  std::vector<std::vector<std::string>> ratios = {{"", "New / old", "95% from", "95% to"}};
  std::vector<std::vector<std::string>> times = {{"", "New", "Old"}};
  for (const Route& route : kRoutes) {
    const auto mean = [&](const char* figure) {
      return grid.geometric_mean(kBaseline, of_route(route, figure));
    };
    const double margin = margin_of(grid, route, options.loads);
    ratios.push_back({route.label, format_number(mean("ratio"), 3),
                      format_number(mean("ratio") / margin, 3),
                      format_number(mean("ratio") * margin, 3)});
    times.push_back(
        {route.label, format_number(mean("new_ns"), 1, 3), format_number(mean("old_ns"), 1, 3)});
    report.targets.push_back({"Time over the baseline's, " + std::string(route.label) +
                                  ": the upper end of the interval",
                              Goal::AtMost, 1.03, mean("ratio") * margin});
  }
  std::cout
      << "Time, new / old: the geometric mean over the traces, and its confidence interval.\n\n";
  print_markdown_table(ratios);
  std::cout << "Allocate + free, ns: the geometric mean over the traces.\n\n";
  print_markdown_table(times);
  print_each_trace(grid, workloads);
  report_memory(grid, report);
}

}  // namespace

const Suite kBaselineSuite = {"baseline", run_baseline, measure_baseline};

}  // namespace millpond::bench
