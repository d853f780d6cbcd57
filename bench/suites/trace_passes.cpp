#include "suites/trace_passes.h"

#include <millpond/pool.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "millpond_contenders.h"
#include "roster.h"
#include "stopwatch.h"
#include "suites/suite.h"

namespace millpond::bench {
namespace {

constexpr size_t kPasses = 4;

std::string of_pass(const char* figure, size_t pass) {
  return figure + ("_pass_" + std::to_string(pass + 1));
}

std::vector<Shown> of_each_pass(const char* figure) {
  std::vector<Shown> shown(kPasses);
  for (size_t pass = 0; pass < kPasses; ++pass) {
    shown[pass].figure = of_pass(figure, pass);
  }
  return shown;
}

}  // namespace

std::vector<Workload> trace_workloads(const Options& options) {
  std::vector<Workload> workloads;
  workloads.reserve(options.traces.size());
  for (const std::string& path : options.traces) {
    workloads.push_back({path, std::filesystem::path(path).stem()});
  }
  return workloads;
}

Figures measure_passes(const formats::Trace& trace, std::string_view contender_name,
                       const Rig& rig) {
  const Device device = rig.setting().device;
  const Start start = prepare(contender_name);
  const size_t free_before = rig.free_bytes();
  std::vector<Block> blocks(trace.slot_count);
  std::unique_ptr<Contender> contender;
  std::array<double, kPasses> seconds{};
  PoolStats stats;
  Figures figures;

  for (size_t pass = 0; pass < kPasses; ++pass) {
    const Stopwatch watch;
    if (pass == 0) {
      contender = start(rig.setting());
    }
    contender->replay(trace.events, blocks);
    seconds[pass] = watch.seconds();
    rig.synchronize();

    figures[of_pass("ms", pass)] = seconds[pass] * 1e3;
    if (is_millpond(contender_name)) {
      const PoolStats before = std::exchange(stats, value_of(pool_stats(device)));
      figures[of_pass("memory_calls", pass)] =
          static_cast<double>(stats.memory_calls - before.memory_calls);
      figures[of_pass("fence_calls", pass)] =
          static_cast<double>(stats.fence_calls - before.fence_calls);
      figures["final_reserved_mib"] = mebibytes(stats.reserved_bytes);
    }
  }

  if (is_millpond(contender_name) && !device.is_cpu()) {
    figures["free_memory_drop_mib"] = mebibytes(free_before) - mebibytes(rig.free_bytes());
  }
  const auto warm = std::span(seconds).subspan<1>();
  std::ranges::sort(warm);
  const size_t reserved = contender->peak_reserved_bytes();
  figures["cold_ms"] = seconds.front() * 1e3;
  figures["ns_per_pair"] = ns_per_pair(warm[warm.size() / 2], trace.allocations);
  figures["peak_live_mib"] = mebibytes(trace.peak_live_bytes);
  figures["peak_reserved_mib"] = mebibytes(reserved);
  figures["reserved_over_live"] = ratio(reserved, trace.peak_live_bytes);
  return figures;
}

void print_passes(const Grid& grid) {
  grid.print("Allocate + free, ns: the median of passes 2 to 4.", {{"ns_per_pair", 0}},
             Grid::Means::Show);
  grid.print("Peak reserved over all passes / peak live as requested.",
             {{"reserved_over_live", 3, 4}}, Grid::Means::Show);
  grid.print("The first pass, ms: with the allocator's start-up, but not the context's.",
             {{"cold_ms", 1, 2}}, Grid::Means::Show);
  grid.print("Memory calls in each pass.", of_each_pass("memory_calls"), Grid::Means::Omit);
  grid.print("Fence calls in each pass.", of_each_pass("fence_calls"), Grid::Means::Omit);
}

}  // namespace millpond::bench
