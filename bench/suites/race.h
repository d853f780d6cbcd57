#pragma once

// What the suites of copies and pinned memory share. Each is a single cell, in which Millpond and
// the CUDA runtime take turns, so that the machine's noise falls on both.

#include <millpond/device_allocator.h>

#include <array>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cuda_runtime_calls.h"
#include "grid.h"
#include "report.h"
#include "rig.h"

namespace millpond::bench {

inline constexpr std::array kDirections = {Direction::ToDevice, Direction::ToHost};

/// "device" or "host".
std::string destination(Direction direction);

Copy copy_between(void* host, void* device, size_t bytes, Direction direction);

/// The two sides of a race, started on one GPU.
class Track {
 public:
  explicit Track(Device device);

  [[nodiscard]] const CudaRuntimeCalls& cuda() const { return cuda_; }
  [[nodiscard]] DeviceAllocator& millpond() const { return millpond_; }
  [[nodiscard]] DeviceIndex index() const { return rig_.setting().device.index(); }

  /// Device memory from the pool, for both sides, kept until the process ends.
  [[nodiscard]] std::byte* allocate(size_t bytes) const;

  /// Gives the sources fresh contents, calls `run`, and throws unless the destinations have them.
  void verify(std::span<const Copy> copies, Direction direction, const std::function<void()>& run);

 private:
  Rig rig_;
  const CudaRuntimeCalls& cuda_;
  DeviceAllocator& millpond_;
  uint64_t pattern_position_ = uint64_t{1} << 40;
};

struct Runner {
  std::string name;
  std::function<void()> timed;
  /// Called after each run, outside the timing. May be empty.
  std::function<void()> reset;
};

/// Times each runner `rounds` times, in turns, with a pause in which worker threads fall asleep.
/// Adds two figures for each: `NAME.seconds`, the median, and `NAME.cpu_seconds`, the mean over all
/// threads of the process.
void race(const std::vector<Runner>& runners, size_t rounds, Figures& figures);

/// The figures of a suite's one cell. They are NaN if it failed or was not run.
class RaceResults {
 public:
  /// Prints the heading, runs the cell if there is a GPU, and adds it to the report.
  RaceResults(std::string_view suite, std::string_view heading, const Workload& workload,
              const Options& options, Report& report);

  [[nodiscard]] double seconds(const std::string& runner) const;
  [[nodiscard]] double cpu_seconds(const std::string& runner) const;

  /// How many times faster `runner` was than `peer`.
  [[nodiscard]] double speed_over(const std::string& runner, const std::string& peer) const {
    return seconds(peer) / seconds(runner);
  }

  /// GB/s and, where the runs are long enough to tell, CPU seconds per GiB.
  [[nodiscard]] std::string rate(const std::string& runner, size_t bytes) const;

  /// Prints a table if the cell has figures.
  void print(std::string_view caption, const std::vector<std::vector<std::string>>& rows) const;

 private:
  Grid grid_;
};

}  // namespace millpond::bench
