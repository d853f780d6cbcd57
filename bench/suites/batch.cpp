#include <algorithm>
#include <iostream>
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

/// The host memory and the device blocks of one run, in the form that each method takes.
struct Batch {
  std::vector<Copy> copies;
  CopyList list;
};

struct BatchMethod {
  const char* name;
  const char* label;
  void (*copy)(const Track& track, Batch& batch);
  /// Not every toolkit and driver has it.
  bool is_optional = false;
};

void by_millpond(const Track& track, Batch& batch) {
  check(batch.list.direction == Direction::ToDevice
            ? track.millpond().copy_host_to_device_batch(batch.copies, track.index())
            : track.millpond().copy_device_to_host_batch(batch.copies, track.index()));
}

void by_loop(const Track& track, Batch& batch) {
  for (const Copy& copy : batch.copies) {
    track.cuda().copy(copy.dst, copy.src, copy.nbytes, batch.list.direction);
  }
  track.cuda().wait();
}

void by_async_loop(const Track& track, Batch& batch) { track.cuda().queue_each(batch.list); }

template <SourceOrder kOrder>
void by_batch(const Track& track, Batch& batch) {
  track.cuda().queue_batch(batch.list, kOrder);
}

/// Millpond, and then its peers.
constexpr std::array kBatchMethods = {
    BatchMethod{"millpond", "Millpond", by_millpond},
    BatchMethod{"loop", "a loop of cudaMemcpy", by_loop},
    BatchMethod{"async_loop", "a loop of cudaMemcpyAsync", by_async_loop},
    BatchMethod{"batch_stream", "cudaMemcpyBatchAsync, reading in stream order",
                by_batch<SourceOrder::Stream>, true},
    BatchMethod{"batch_during_call", "cudaMemcpyBatchAsync, reading during the call",
                by_batch<SourceOrder::DuringCall>, true},
    BatchMethod{"batch_any", "cudaMemcpyBatchAsync, reading at any time",
                by_batch<SourceOrder::Any>, true},
};

std::string runner_name(Direction direction, const BatchMethod& method) {
  return "to_" + destination(direction) + "." + method.name;
}

CopyList as_list(const std::vector<Copy>& copies, Direction direction) {
  CopyList list{.direction = direction};
  for (const Copy& copy : copies) {
    list.destinations.push_back(copy.dst);
    list.sources.push_back(const_cast<void*>(copy.src));
    list.sizes.push_back(copy.nbytes);
  }
  return list;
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

Figures measure_batch(const Cell& /*cell*/, const Options& options) {
  Track track(options.device);
  Rotation pageable = Rotation::pageable();
  std::vector<std::byte*> blocks = separate_blocks(track);
  std::mt19937 random(1);
  std::ranges::shuffle(blocks, random);

  Figures figures;
  for (const Direction direction : kDirections) {
    Batch batch;
    const auto next_batch = [&] {
      batch.copies.clear();
      for (std::byte* block : blocks) {
        batch.copies.push_back(
            copy_between(pageable.next(kTensorBytes), block, kTensorBytes, direction));
      }
      std::ranges::shuffle(batch.copies, random);
      batch.list = as_list(batch.copies, direction);
    };
    std::vector<Runner> runners;
    next_batch();
    for (const BatchMethod& method : kBatchMethods) {
      const Runner runner = {runner_name(direction, method),
                             [&, copy = method.copy] { copy(track, batch); }, next_batch};
      try {
        track.verify(batch.copies, direction, runner.timed);
        runners.push_back(runner);
      } catch (const std::runtime_error& error) {
        if (!method.is_optional) {
          throw;
        }
        std::cerr << runner.name << " is left out: " << error.what() << '\n';
      }
      next_batch();
    }
    race(runners, 15, figures);
  }
  return figures;
}

/// A row for each method, and a column for each direction.
void print_quantity(const RaceResults& results, std::string_view title,
                    const std::function<double(const std::string& runner)>& value_for) {
  std::vector<std::vector<std::string>> rows = {{"", "To the device", "To the host"}};
  for (const BatchMethod& method : kBatchMethods) {
    rows.push_back({method.label});
    for (const Direction direction : kDirections) {
      rows.back().push_back(format_number(value_for(runner_name(direction, method)), 2, 3));
    }
  }
  results.print(title, rows);
}

void run_batch(const Options& options, Report& report) {
  const std::string subject = "1,000 tensors of 4 KiB";
  const RaceResults results(kBatchSuite.name, "A batch of " + subject, {"1000x4096", subject},
                            options, report);
  print_quantity(
      results,
      "The batch, microseconds: the median, with one wait at the end. The host memory is pageable.",
      [&](const std::string& runner) { return results.seconds(runner) * 1e6; });
  print_quantity(results, "CPU seconds per GiB.", [&](const std::string& runner) {
    return results.cpu_seconds(runner) / ratio(kTensors * kTensorBytes, kGiB);
  });

  for (const Direction direction : kDirections) {
    const auto seconds = [&](const BatchMethod& method) {
      return results.seconds(runner_name(direction, method));
    };
    // The first peer is there whenever any is, and one that was left out is never less.
    const BatchMethod& peer =
        *std::ranges::min_element(std::span(kBatchMethods).subspan<1>(), {}, seconds);
    report.targets.push_back({subject + " to the " + destination(direction) +
                                  ": speed over the fastest peer (" + peer.label + ")",
                              Goal::AtLeast, 10, seconds(peer) / seconds(kBatchMethods.front())});
  }
}

}  // namespace

const Suite kBatchSuite = {"batch", run_batch, measure_batch};

}  // namespace millpond::bench
