#include <millpond/millpond.h>

#include <cmath>
#include <iostream>

#include "core/sizes.h"
#include "millpond_contenders.h"
#include "rig.h"
#include "roster.h"
#include "suites/pair_race.h"
#include "suites/sharing.h"
#include "suites/suite.h"

namespace millpond::bench {
namespace {

constexpr const char* kTag = "model";
constexpr size_t kLayers = 32;
constexpr size_t kRounds = 5;

/// The 256 MiB of one decoder layer: attention, the feed-forward part, and two norms.
constexpr std::array kLayerWeights = {
    32 * kMiB, 8 * kMiB, 8 * kMiB, 32 * kMiB, 58 * kMiB, 58 * kMiB, 60 * kMiB - 16 * kKiB,
    8 * kKiB,  8 * kKiB};
/// A layer's keys and values.
constexpr std::array kLayerCache = {256 * kMiB, 256 * kMiB};

double milliseconds(const std::function<void()>& work) {
  const Stopwatch watch;
  work();
  return watch.seconds() * 1e3;
}

/// Writes a word at `data` that tells it from every other address.
void mark(const Rig& rig, void* data) { rig.copy(data, static_cast<void*>(&data), sizeof data); }

void check_mark(const Rig& rig, void* data) {
  void* found = nullptr;
  rig.copy(static_cast<void*>(&found), data, sizeof found);
  if (found != data) {
    throw std::runtime_error("memory lost its contents");
  }
}

std::vector<void*> allocate_layers(Span<const size_t> layer, const Options& options) {
  const TagScope scope(kTag);
  DeviceAllocator& pool = *get_device_allocator(options.device.type());
  std::vector<void*> blocks;
  for (size_t i = 0; i < kLayers * layer.size(); ++i) {
    blocks.push_back(
        value_of(pool.allocate(layer[i % layer.size()] / options.shrink, options.device.index())));
  }
  return blocks;
}

// The figure is the mean of a run of steps around 1 GiB, since the pool gives up its idle pages
// only at some of them.
Figures measure_growth(const Rig& rig, const Options& options, bool with_idle_pages) {
  constexpr size_t kSteps = 15;
  const size_t step = 32 * kMiB / options.shrink;
  const size_t first = kGiB / options.shrink - kSteps / 2 * step;
  const size_t end = first + kSteps * step;
  std::vector<double> ours;
  std::vector<double> theirs;
  for (size_t round = 0; round < kRounds; ++round) {
    if (with_idle_pages) {
      value_of(DeviceMemoryBuffer::create(2 * end, options.device.type()));
    }
    GrowableBuffer buffer = value_of(GrowableBuffer::create(64 * kGiB, options.device));
    check(buffer.resize(first));
    mark(rig, buffer.data());
    ours.push_back(milliseconds([&] {
      for (size_t size = first; size < end; size += step) {
        check(buffer.resize(size + step));
      }
    }));
    check_mark(rig, buffer.data());

    void* plain = rig.allocate(first);
    theirs.push_back(milliseconds([&] {
      for (size_t size = first; size < end; size += step) {
        void* larger = rig.allocate(size + step);
        rig.copy(larger, plain, size);
        rig.free(std::exchange(plain, larger));
      }
    }));
    rig.free(plain);
  }
  return {{"millpond_us", median(ours) * 1e3 / kSteps},
          {"peer_us", median(theirs) * 1e3 / kSteps},
          {"speed", median(theirs) / median(ours)}};
}

Figures measure_keeping(const Rig& rig, const Options& options) {
  constexpr size_t kCopies = 8;
  const size_t piece = kGiB / options.shrink;
  void* pinned = rig.allocate_pinned(piece);
  void* target = rig.allocate(piece);
  rig.copy(pinned, target, piece);
  const std::vector<void*> blocks = allocate_layers(kLayerWeights, options);
  for (void* block : blocks) {
    mark(rig, block);
  }
  std::vector<double> sleeps;
  std::vector<double> wakes;
  std::vector<double> copies;
  for (size_t round = 0; round < kRounds; ++round) {
    sleeps.push_back(milliseconds([&] { check(sleep_tag(options.device, kTag, Contents::Keep)); }));
    copies.push_back(milliseconds([&] {
      for (size_t copy = 0; copy < kCopies; ++copy) {
        rig.copy(target, pinned, piece);
      }
    }));
    wakes.push_back(milliseconds([&] { check(wake_tag(options.device, kTag)); }));
  }
  for (void* block : blocks) {
    check_mark(rig, block);
  }
  const double megabytes = static_cast<double>(kCopies * piece) / 1e6;
  return {{"wake_rate", megabytes / median(wakes)},
          {"copy_rate", megabytes / median(copies)},
          {"speed", median(copies) / median(wakes)},
          {"first_sleep_ms", sleeps.front()},
          {"sleep_ms", median(sleeps)}};
}

Figures measure_dropping(const Rig& rig, const Options& options) {
  const std::vector<void*> blocks = allocate_layers(kLayerCache, options);
  const size_t bytes = kLayerCache[0] / options.shrink;
  std::vector<double> sleeps;
  std::vector<double> both;
  for (size_t round = 0; round < kRounds; ++round) {
    for (void* block : blocks) {
      mark(rig, block);
    }
    sleeps.push_back(milliseconds([&] { check(sleep_tag(options.device, kTag, Contents::Drop)); }));
    both.push_back(sleeps.back() + milliseconds([&] { check(wake_tag(options.device, kTag)); }));
  }
  check(sleep_tag(options.device, kTag, Contents::Drop));

  std::vector<void*> plain(blocks.size());
  const auto allocate_all = [&] {
    std::ranges::generate(plain, [&] { return rig.allocate(bytes); });
  };
  allocate_all();
  std::vector<double> theirs;
  for (size_t round = 0; round < kRounds; ++round) {
    theirs.push_back(milliseconds([&] {
      std::ranges::for_each(plain, [&](void* block) { rig.free(block); });
      allocate_all();
    }));
  }
  return {{"both_ms", median(both)}, {"sleep_ms", median(sleeps)}, {"peer_ms", median(theirs)}};
}

Figures measure_servers(const Cell& cell, const Options& options) {
  if (cell.workload == "share") {
    return measure_sharing(options.device, 4 * kGiB / options.shrink);
  }
  const Rig rig(options.device, 1);
  check(pool_stats(options.device).error());
  if (cell.workload == "keep") {
    return measure_keeping(rig, options);
  }
  return cell.workload == "drop" ? measure_dropping(rig, options)
                                 : measure_growth(rig, options, cell.workload == "grow-idle");
}

void run_servers(const Options& options, Report& report) {
  std::cout << "## Servers\n\n";
  if (options.shrink != 1) {
    std::cout << "Every size is divided by " << options.shrink << ", so no target applies.\n\n";
  }
  // Prints a table, and holds the first figure of each row to the bound.
  const auto table = [&](const std::vector<Workload>& rows, const char* caption,
                         const std::vector<Shown>& shown, const std::string& target, Goal goal,
                         double bound) {
    const Grid grid(kServerSuite.name, rows, {kServers}, options);
    grid.print(caption, shown, Grid::Means::Omit);
    add_outcomes(report, grid);
    const std::vector<double> column = grid.column(kServers, shown.front().figure);
    const bool applies = options.shrink == 1 && !options.device.is_cpu();
    for (size_t row = 0; row < rows.size(); ++row) {
      report.targets.push_back(
          {rows[row].label + ": " + target, goal, bound, applies ? column[row] : NAN});
    }
  };
  table(
      {{"grow", "Grow 1 GiB by 32 MiB"}, {"grow-idle", "Grow 1 GiB by 32 MiB beside idle pages"}},
      "Each cell: speed over allocate + copy + free; mean microseconds for Millpond, and for that.",
      {{"speed", 2}, {"millpond_us", 1}, {"peer_us", 1}}, "speed over allocate + copy + free",
      Goal::AtLeast, 5);
  table({{"keep", "Wake 8 GiB of kept weights"}},
        "288 blocks. Each cell: speed over a pinned copy; GB/s for the wake, and for that; ms for "
        "the first sleep, which pins the host memory, and for a later one.",
        {{"speed", 3}, {"wake_rate", 1}, {"copy_rate", 1}, {"first_sleep_ms", 1}, {"sleep_ms", 1}},
        "speed over a pinned copy", Goal::AtLeast, 0.85);
  table({{"drop", "Sleep and wake 16 GiB of dropped contents"}},
        "64 blocks. Each cell: median ms for both; for the sleep alone; for freeing and allocating "
        "them with the driver.",
        {{"both_ms", 1}, {"sleep_ms", 1}, {"peer_ms", 1}}, "ms", Goal::AtMost, 150);
  table({{"share", "Four processes share 4 GiB"}},
        "Each cell: the drop in the driver's free memory, from four bare contexts, over the "
        "buffer's size; ms for a process to start its pool, import and read.",
        {{"copies", 3}, {"import_ms", 1}}, "copies on the device", Goal::AtMost, 1.02);
}

}  // namespace

const Suite kServerSuite = {"servers", run_servers, measure_servers};

}  // namespace millpond::bench
