#include <algorithm>
#include <random>

#include "core/sizes.h"
#include "millpond_contenders.h"
#include "suites/host_memory.h"
#include "suites/race.h"
#include "suites/suite.h"

namespace millpond::bench {
namespace {

constexpr size_t kTensors = 1000;
constexpr size_t kTensorBytes = 4 * kKiB;

std::string runner_name(Direction direction, const char* method) {
  return "to_" + destination(direction) + "." + method;
}

/// Every other block by address, so that no two can be copied as one.
std::vector<std::byte*> separate_blocks(const Track& track) {
  std::vector<std::byte*> all(2 * kTensors);
  std::ranges::generate(all, [&] { return track.allocate(kTensorBytes); });
  std::ranges::sort(all);
  std::vector<std::byte*> blocks(kTensors);
  for (size_t i = 0; i < kTensors; ++i) {
    blocks[i] = all[2 * i];
  }
  return blocks;
}

Figures measure(const Cell& /*cell*/, const Options& options) {
  Track track(options.device);
  Rotation pageable = Rotation::pageable();
  std::vector<std::byte*> blocks = separate_blocks(track);
  std::mt19937 random(1);
  std::ranges::shuffle(blocks, random);

  Figures figures;
  for (const Direction direction : kDirections) {
    std::vector<Copy> copies;
    const auto next_batch = [&] {
      copies.clear();
      for (std::byte* block : blocks) {
        copies.push_back(copy_between(pageable.next(kTensorBytes), block, kTensorBytes, direction));
      }
      std::ranges::shuffle(copies, random);
    };
    const auto by_runtime = [&] {
      for (const Copy& copy : copies) {
        track.cuda().copy(copy.dst, copy.src, copy.nbytes, direction);
      }
      track.cuda().wait();
    };
    const auto by_millpond = [&] {
      check(direction == Direction::ToDevice
                ? track.millpond().copy_host_to_device_batch(copies, track.index())
                : track.millpond().copy_device_to_host_batch(copies, track.index()));
    };
    const std::vector<Runner> runners = {
        {runner_name(direction, "loop"), by_runtime, next_batch},
        {runner_name(direction, "millpond"), by_millpond, next_batch}};
    next_batch();
    for (const Runner& runner : runners) {
      track.verify(copies, direction, runner.timed);
      next_batch();
    }
    race(runners, 15, figures);
  }
  return figures;
}

void run(const Options& options, Report& report) {
  const std::string subject = "1,000 tensors of 4 KiB";
  const RaceResults results(kBatchSuite.name, "A batch of " + subject, {"1000x4096", subject},
                            options, report);
  std::vector<std::vector<std::string>> rows = {{"", "A loop of cudaMemcpy", "Millpond"}};
  for (const Direction direction : kDirections) {
    const std::string loop = runner_name(direction, "loop");
    const std::string batch = runner_name(direction, "millpond");
    const auto cell = [&](const std::string& runner) {
      return format_number(results.seconds(runner) * 1e6, 0) + ", " +
             results.rate(runner, kTensors * kTensorBytes);
    };
    const std::string way = "to the " + destination(direction);
    rows.push_back({way, cell(loop), cell(batch)});
    report.targets.push_back({subject + " " + way + ": speed over a loop of cudaMemcpy",
                              Goal::AtLeast, 10, results.speed_over(batch, loop)});
  }
  results.print("Each cell: median microseconds; GB/s; CPU seconds per GiB.", rows);
}

}  // namespace

const Suite kBatchSuite = {"batch", run, measure};

}  // namespace millpond::bench
