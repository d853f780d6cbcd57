#include <millpond/pool.h>

#include <stdexcept>

#include "core/sizes.h"
#include "millpond_contenders.h"
#include "suites/race.h"
#include "suites/suite.h"

namespace millpond::bench {
namespace {

struct WarmSize {
  size_t bytes;
  const char* label;
};

constexpr std::array kWarmSizes = {WarmSize{4 * kKiB, "4 KiB"}, WarmSize{2 * kMiB, "2 MiB"}};

// Pairs in one timed run. Millpond's are many, so that they include its occasional fences.
constexpr size_t kRuntimePairs = 10;
constexpr size_t kMillpondPairs = 2000;

std::string warm_name(size_t bytes, const char* method) {
  return "warm." + std::to_string(bytes) + "." + method;
}

void race_first_allocations(const Track& track, Device device, Figures& figures) {
  const CudaRuntimeCalls& cuda = track.cuda();
  std::byte* block = nullptr;
  const auto keep = [&](void* data) { block = static_cast<std::byte*>(data); };
  const auto free_and_trim = [&] {
    if (!cuda.is_pinned(block) || !cuda.is_pinned(block + kGiB - 1)) {
      throw std::runtime_error("allocate_host returned memory that is not pinned");
    }
    track.millpond().deallocate_host(block);
    check(trim(device));
    if (value_of(pinned_stats()).reserved_bytes != 0) {
      throw std::runtime_error("trim kept pinned memory");
    }
  };
  race({{"first.runtime", [&] { keep(cuda.allocate_host(kGiB)); }, [&] { cuda.free_host(block); }},
        {"first.millpond", [&] { keep(value_of(track.millpond().allocate_host(kGiB))); },
         free_and_trim}},
       3, figures);
}

void race_warm_pairs(const Track& track, size_t bytes, Figures& figures) {
  const auto by_runtime = [&] {
    for (size_t pair = 0; pair < kRuntimePairs; ++pair) {
      track.cuda().free_host(track.cuda().allocate_host(bytes));
    }
  };
  const auto by_millpond = [&] {
    for (size_t pair = 0; pair < kMillpondPairs; ++pair) {
      track.millpond().deallocate_host(value_of(track.millpond().allocate_host(bytes)));
    }
  };
  by_runtime();
  by_millpond();
  race({{warm_name(bytes, "runtime"), by_runtime}, {warm_name(bytes, "millpond"), by_millpond}}, 7,
       figures);
}

Figures measure_pinned(const Cell& /*cell*/, const Options& options) {
  const Track track(options.device);
  // As in real use, the device's pool has started, so a freed block must wait behind its work.
  track.millpond().deallocate(track.allocate(kKiB), track.index());
  Figures figures;
  race_first_allocations(track, options.device, figures);
  for (const WarmSize& size : kWarmSizes) {
    race_warm_pairs(track, size.bytes, figures);
  }
  return figures;
}

void run_pinned(const Options& options, Report& report) {
  const RaceResults results(kPinnedSuite.name, "Pinned memory",
                            {"first-and-warm", "first and warm allocations"}, options, report);
  std::vector<std::vector<std::string>> rows = {{"", "cudaMallocHost", "Millpond"}};
  const auto add = [&](const std::string& label, double runtime, double millpond, double bound) {
    rows.push_back({label, format_number(runtime * 1e6, 3), format_number(millpond * 1e6, 3)});
    report.targets.push_back({"Pinned, " + label + ": speed over the CUDA runtime", Goal::AtLeast,
                              bound, runtime / millpond});
  };
  add("first allocation of 1 GiB", results.seconds("first.runtime"),
      results.seconds("first.millpond"), 6);
  for (const auto& [bytes, label] : kWarmSizes) {
    add(std::string("warm allocate + free of ") + label,
        results.seconds(warm_name(bytes, "runtime")) / kRuntimePairs,
        results.seconds(warm_name(bytes, "millpond")) / kMillpondPairs, 500);
  }
  results.print("Each cell: median microseconds.", rows);
}

}  // namespace

const Suite kPinnedSuite = {"pinned", run_pinned, measure_pinned};

}  // namespace millpond::bench
