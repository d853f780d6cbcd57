#include <sched.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "core/sizes.h"
#include "millpond_contenders.h"
#include "suites/host_memory.h"
#include "suites/race.h"
#include "suites/suite.h"

namespace millpond::bench {
namespace {

constexpr size_t kSmallest = 64;
constexpr size_t kLargest = kGiB;
constexpr size_t kStep = 4;

std::string runner_name(Direction direction, size_t bytes, const char* method) {
  return "to_" + destination(direction) + "." + std::to_string(bytes) + "." + method;
}

std::string size_label(size_t bytes) {
  for (const auto& [unit, name] : {std::pair{kGiB, " GiB"}, {kMiB, " MiB"}, {kKiB, " KiB"}}) {
    if (bytes >= unit) {
      return std::to_string(bytes / unit) + name;
    }
  }
  return std::to_string(bytes) + " B";
}

struct Method {
  const char* name;
  Rotation* host;
  std::function<void(const Copy&, Direction)> run;
};

Figures measure_copies(const Cell& /*cell*/, const Options& options) {
  Track track(options.device);
  const CudaRuntimeCalls& cuda = track.cuda();
  std::byte* device = track.allocate(kLargest);
  Rotation pageable = Rotation::pageable();
  Rotation pinned({static_cast<std::byte*>(cuda.allocate_host(kLargest)), kLargest});

  const auto by_runtime = [&](const Copy& copy, Direction direction) {
    cuda.copy(copy.dst, copy.src, copy.nbytes, direction);
  };
  const auto by_runtime_and_wait = [&](const Copy& copy, Direction direction) {
    by_runtime(copy, direction);
    cuda.wait();
  };
  const auto by_millpond = [&](const Copy& copy, Direction direction) {
    DeviceAllocator& millpond = track.millpond();
    check(direction == Direction::ToDevice
              ? millpond.copy_host_to_device(copy.dst, copy.src, copy.nbytes, track.index())
              : millpond.copy_device_to_host(copy.dst, copy.src, copy.nbytes, track.index()));
  };
  const std::array methods = {Method{"pinned", &pinned, by_runtime},
                              Method{"pageable", &pageable, by_runtime_and_wait},
                              Method{"millpond", &pageable, by_millpond}};

  Figures figures;
  for (const Direction direction : kDirections) {
    const auto next_copy = [&](const Method& method, size_t bytes) {
      return copy_between(method.host->next(bytes), device, bytes, direction);
    };
    // One size that goes direct and one that is staged. This also starts the workers.
    for (const size_t bytes : {4 * kKiB, 32 * kMiB}) {
      for (const Method& method : methods) {
        const Copy copy = next_copy(method, bytes);
        track.verify({&copy, 1}, direction, [&] { method.run(copy, direction); });
      }
    }
    for (size_t bytes = kSmallest; bytes <= kLargest; bytes *= kStep) {
      std::vector<Runner> runners;
      for (const Method& method : methods) {
        runners.push_back({runner_name(direction, bytes, method.name),
                           [&] { method.run(next_copy(method, bytes), direction); }});
      }
      race(runners, std::clamp<size_t>(512 * kMiB / bytes, 5, 50) | 1, figures);
    }
  }
  return figures;
}

/// Threads inherit the limit, so it must be set before the driver or Millpond starts any.
Figures measure_on_two_cores(const Cell& cell, const Options& options) {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) != 0) {
    throw std::runtime_error("cannot read the process's affinity");
  }
  for (size_t core = CPU_SETSIZE - 1; CPU_COUNT(&cores) > 2; --core) {
    CPU_CLR(core, &cores);
  }
  if (sched_setaffinity(0, sizeof(cores), &cores) != 0) {
    throw std::runtime_error("cannot limit the process to two cores");
  }
  return measure_copies(cell, options);
}

double speed_over(const RaceResults& results, Direction direction, size_t bytes, const char* peer) {
  return results.speed_over(runner_name(direction, bytes, "millpond"),
                            runner_name(direction, bytes, peer));
}

/// Prints a table for each direction, and adds the target that holds at every size.
void report_sizes(const RaceResults& results, const std::string& subject, Report& report) {
  for (const Direction direction : kDirections) {
    std::vector<std::vector<std::string>> rows = {{"", "cudaMemcpy, pinned",
                                                   "cudaMemcpy + wait, pageable",
                                                   "Millpond, pageable", "Over pageable"}};
    double slowest = NAN;
    for (size_t bytes = kSmallest; bytes <= kLargest; bytes *= kStep) {
      const auto rate = [&](const char* method) {
        return results.rate(runner_name(direction, bytes, method), bytes);
      };
      const double speed = speed_over(results, direction, bytes, "pageable");
      slowest = std::fmin(slowest, speed);
      rows.push_back({size_label(bytes), rate("pinned"), rate("pageable"), rate("millpond"),
                      format_number(speed, 2)});
    }
    const std::string way = " the " + destination(direction);
    results.print("To" + way + ". Each cell: median GB/s; from 1 MiB, CPU seconds per GiB.", rows);
    report.targets.push_back({subject + " to" + way + ": least speed over cudaMemcpy + wait",
                              Goal::AtLeast, 0.95, slowest});
  }
}

Workload every_size() { return {"every-size", "64 B to 1 GiB"}; }

void run_copies(const Options& options, Report& report) {
  const RaceResults results(kCopySuite.name, "Copies", every_size(), options, report);
  const auto add_target = [&](size_t bytes, Direction direction, const char* peer, double bound) {
    report.targets.push_back({size_label(bytes) + " pageable to the " + destination(direction) +
                                  ": speed over " + peer + " cudaMemcpy",
                              Goal::AtLeast, bound, speed_over(results, direction, bytes, peer)});
  };
  add_target(kGiB, Direction::ToDevice, "pinned", 0.97);
  add_target(kGiB, Direction::ToHost, "pinned", 0.97);
  add_target(16 * kMiB, Direction::ToDevice, "pageable", 3);
  add_target(16 * kMiB, Direction::ToHost, "pageable", 1.5);
  report_sizes(results, "Every size", report);
}

void run_on_two_cores(const Options& options, Report& report) {
  const RaceResults results(kTwoCoreCopySuite.name, "Copies on two cores", every_size(), options,
                            report);
  report_sizes(results, "On two cores, every size", report);
}

}  // namespace

const Suite kCopySuite = {"copies", run_copies, measure_copies};
const Suite kTwoCoreCopySuite = {"copies-2-cores", run_on_two_cores, measure_on_two_cores};

}  // namespace millpond::bench
