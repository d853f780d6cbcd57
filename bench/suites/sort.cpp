#include <algorithm>
#include <iostream>
#include <stdexcept>

#include "roster.h"
#include "sorter.h"
#include "suites/race.h"
#include "suites/suite.h"

namespace millpond::bench {
namespace {

constexpr const char* kModule = "thrust";
constexpr std::array kBits = {10U, 14U, 18U, 22U, 26U};
constexpr size_t kSortRounds = 31;

std::string runner_name(unsigned bits, const char* storage) {
  return std::to_string(size_t{1} << bits) + "." + storage;
}

void race_sorts(Sorter& sorter, unsigned bits, Figures& figures) {
  const auto check_and_shuffle = [&] {
    if (sorter.count_misplaced() != 0) {
      throw std::runtime_error("a sort left keys out of order");
    }
    sorter.shuffle(bits);
  };
  const std::vector<Runner> runners = {
      {runner_name(bits, "default"), [&] { sorter.sort_by_default(); }, check_and_shuffle},
      {runner_name(bits, "millpond"), [&] { sorter.sort_with_millpond(); }, check_and_shuffle}};
  sorter.shuffle(bits);
  if (sorter.count_misplaced() == 0) {
    throw std::runtime_error("the keys were in order before the sort");
  }
  // The first round loads the kernels and fills the pool.
  race(runners, 1, figures);
  race(runners, kSortRounds, figures);
}

Figures measure_sort(const Cell& /*cell*/, const Options& options) {
  const Rig rig(options.device, 1);
  const auto prepare_sorter =
      reinterpret_cast<PrepareSorter>(load_entry(kModule, "prepare_sorter"));
  Sorter& sorter = *prepare_sorter(kBits.back(), rig.setting().streams[0]);
  Figures figures;
  for (const unsigned bits : kBits) {
    race_sorts(sorter, bits, figures);
  }
  return figures;
}

void run_sort(const Options& options, Report& report) {
  std::cout << "## thrust::sort\n\n";
  if (options.device.is_cpu() || !has_module(kModule) ||
      std::ranges::count(options.contenders, kAdapters) == 0) {
    std::cout << "The sort suite is not run: it needs a GPU, " << kAdapters
              << ", and a build with nvcc and the examples.\n\n";
    return;
  }
  const Grid grid(kSortSuite.name, {{"keys", "32-bit keys"}}, {kAdapters}, options);
  add_outcomes(report, grid);
  std::vector<std::vector<std::string>> rows = {{"Keys", "Thrust's default", "Millpond", "Speed"}};
  for (const unsigned bits : kBits) {
    const double by_default = grid.worst(kAdapters, runner_name(bits, "default.seconds"));
    const double millpond = grid.worst(kAdapters, runner_name(bits, "millpond.seconds"));
    rows.push_back({std::to_string(size_t{1} << bits), format_number(by_default * 1e6, 1),
                    format_number(millpond * 1e6, 1), format_number(by_default / millpond, 2)});
  }
  std::cout << "Median microseconds for a sort of 32-bit keys, by where its temporary storage "
               "comes from.\n\n";
  print_markdown_table(rows);
}

}  // namespace

const Suite kSortSuite = {"sort", run_sort, measure_sort};

}  // namespace millpond::bench
