#include "suites/race.h"

#include <millpond/device_allocator_registry.h>

#include <algorithm>
#include <ctime>
#include <iostream>
#include <stdexcept>

#include "core/sizes.h"
#include "millpond_contenders.h"
#include "roster.h"
#include "stopwatch.h"
#include "suites/host_memory.h"
#include "suites/suite.h"

namespace millpond::bench {
namespace {

DeviceAllocator& cuda_allocator() {
  DeviceAllocator* allocator = get_device_allocator(DeviceType::CUDA);
  if (allocator == nullptr) {
    throw std::runtime_error("Millpond finds no CUDA device");
  }
  return *allocator;
}

double process_cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

/// Spins, because a sleep may last far longer and lets the core slow down. Returns the time taken.
double let_workers_sleep() {
  const Stopwatch watch;
  while (watch.seconds() < 200e-6) {
  }
  return watch.seconds();
}

Grid run_cell(std::string_view suite, std::string_view heading, const Workload& workload,
              const Options& options) {
  std::cout << "## " << heading << "\n\n";
  if (std::ranges::count(options.contenders, kCopies) == 0) {
    std::cout << "The " << suite << " suite is not run: it needs a GPU and " << kCopies << ".\n\n";
  }
  return {suite, {workload}, {kCopies}, options};
}

}  // namespace

std::string destination(Direction direction) {
  return direction == Direction::ToDevice ? "device" : "host";
}

Copy copy_between(void* host, void* device, size_t bytes, Direction direction) {
  return direction == Direction::ToDevice ? Copy{device, host, bytes} : Copy{host, device, bytes};
}

Track::Track(Device device)
    : rig_(device, 0), cuda_(prepare_cuda_runtime()), millpond_(cuda_allocator()) {}

std::byte* Track::allocate(size_t bytes) const {
  return static_cast<std::byte*>(value_of(millpond_.allocate(bytes, index())));
}

void Track::verify(std::span<const Copy> copies, Direction direction,
                   const std::function<void()>& run) {
  const bool to_device = direction == Direction::ToDevice;
  const auto bytes_at = [](const void* data, size_t bytes) {
    return std::span(static_cast<std::byte*>(const_cast<void*>(data)), bytes);
  };
  std::vector<std::byte> scratch;
  uint64_t position = pattern_position_;
  for (const auto& [dst, src, bytes] : copies) {
    scratch.resize(bytes);
    const std::span source = bytes_at(src, bytes);
    write_pattern(to_device ? source : scratch, pattern_position_);
    if (!to_device) {
      cuda_.copy(source.data(), scratch.data(), bytes, Direction::ToDevice);
    }
    pattern_position_ += bytes;
  }
  cuda_.wait();
  run();
  for (const auto& [dst, src, bytes] : copies) {
    if (to_device) {
      scratch.resize(bytes);
      cuda_.copy(scratch.data(), dst, bytes, Direction::ToHost);
    }
    check_pattern(to_device ? scratch : bytes_at(dst, bytes), position);
    position += bytes;
  }
}

void race(const std::vector<Runner>& runners, size_t rounds, Figures& figures) {
  std::vector<std::vector<double>> seconds(runners.size());
  std::vector<double> cpu_seconds(runners.size());
  for (size_t round = 0; round < rounds; ++round) {
    for (size_t turn = 0; turn < runners.size(); ++turn) {
      // Odd rounds go backwards after the first turn, so that none always follows the same runner.
      const size_t i = round % 2 == 0 ? turn : (runners.size() - turn) % runners.size();
      const double cpu_before = process_cpu_seconds();
      const double pause_before = let_workers_sleep();
      const Stopwatch watch;
      runners[i].timed();
      seconds[i].push_back(watch.seconds());
      // The system may not count a worker's time until it sleeps.
      const double pause_after = let_workers_sleep();
      cpu_seconds[i] += process_cpu_seconds() - cpu_before - pause_before - pause_after;
      if (runners[i].reset) {
        runners[i].reset();
      }
    }
  }
  for (size_t i = 0; i < runners.size(); ++i) {
    std::ranges::sort(seconds[i]);
    figures[runners[i].name + ".seconds"] = seconds[i][rounds / 2];
    figures[runners[i].name + ".cpu_seconds"] =
        std::max(cpu_seconds[i], 0.0) / static_cast<double>(rounds);
  }
}

RaceResults::RaceResults(std::string_view suite, std::string_view heading, const Workload& workload,
                         const Options& options, Report& report)
    : grid_(run_cell(suite, heading, workload, options)) {
  add_outcomes(report, grid_);
}

double RaceResults::seconds(const std::string& runner) const {
  return grid_.worst(kCopies, runner + ".seconds");
}

double RaceResults::cpu_seconds(const std::string& runner) const {
  return grid_.worst(kCopies, runner + ".cpu_seconds");
}

std::string RaceResults::rate(const std::string& runner, size_t bytes) const {
  const double gigabytes_per_second = static_cast<double>(bytes) / 1e9 / seconds(runner);
  std::string text = format_number(gigabytes_per_second, gigabytes_per_second < 1 ? 4 : 1);
  if (bytes >= kMiB) {
    text += ", " + format_number(cpu_seconds(runner) / ratio(bytes, kGiB), 3);
  }
  return text;
}

void RaceResults::print(std::string_view caption,
                        const std::vector<std::vector<std::string>>& rows) const {
  if (grid_.outcomes().empty()) {
    return;
  }
  if (const std::string& failure = grid_.outcomes().front().failure; !failure.empty()) {
    std::cout << "Failed: " << failure << "\n\n";
    return;
  }
  std::cout << caption << "\n\n";
  print_markdown_table(rows);
}

}  // namespace millpond::bench
