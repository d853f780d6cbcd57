#include <millpond/device_info.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <stdexcept>

#include "conditions.h"
#include "roster.h"
#include "stopwatch.h"
#include "suites/suite.h"

namespace millpond::bench {
namespace {

using Names = std::vector<std::string>;

constexpr const char* kAllOfMillpond = "millpond";

struct Arguments {
  Names traces;
  Names suites;
  Names contenders;
  std::string device;
  std::string json_path;
  Options options;
  std::string cell_suite;
  std::string cell_contender;
  Names cell_workloads;
};

void describe(CLI::App& app, Arguments& arguments) {
  Names suites;
  for (const Suite* suite : kSuites) {
    suites.emplace_back(suite->name);
  }
  Names contenders = {kAllOfMillpond};
  for (const Entrant& entrant : roster()) {
    contenders.emplace_back(entrant.name);
  }
  const auto add_list = [&](const char* flag, Names& chosen, const Names& known) {
    app.add_option(flag, chosen, "Run only these, separated by commas")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::IsMember(known));
  };
  const auto add_seconds = [&](const char* flag, double& seconds, const char* help) {
    app.add_option(flag, seconds, help)->capture_default_str()->check(CLI::Range(0.001, 86400.0));
  };
  app.add_option("traces", arguments.traces, "Trace files, or folders of *.csv traces")
      ->check(CLI::ExistingPath);
  add_list("--suites", arguments.suites, suites);
  add_list("--contenders", arguments.contenders, contenders);
  app.add_option("--device", arguments.device, "By default the first GPU, or else the CPU")
      ->check(CLI::IsMember({"cpu", "cuda"}));
  add_seconds("--duration", arguments.options.duration_seconds, "Seconds for a timed loop");
  add_seconds("--timeout", arguments.options.timeout_seconds, "Seconds before a cell is stopped");
  app.add_option("--shrink", arguments.options.shrink,
                 "Divide the sizes of the servers suite; by default 1, or 16 on the CPU")
      ->check(CLI::IsMember({1, 2, 4, 8, 16, 32, 64, 128, 256}));
  app.add_option("--baseline", arguments.options.baseline,
                 "An earlier libmillpond.so to compare with on the traces and in churn; by default "
                 "no other suite then runs")
      ->check(CLI::ExistingFile);
  app.add_option("--loads", arguments.options.loads,
                 "Loads of the baseline for each figure; more take longer and narrow the interval")
      ->capture_default_str()
      ->check(CLI::IsMember({2, 4, 6, 8}));
  app.add_option("--json", arguments.json_path, "Save every figure in this file");

  // How the program asks a copy of itself for cells. The empty group hides them.
  app.add_option("--cell-suite", arguments.cell_suite)->group("");
  app.add_option("--cell-contender", arguments.cell_contender)->group("");
  app.add_option("--cell-workload", arguments.cell_workloads)->allow_extra_args(false)->group("");
}

Device choose_device(const std::string& name) {
  const bool gpu = name.empty() ? device_count(DeviceType::CUDA) > 0 : name == "cuda";
  return gpu ? DeviceType::CUDA : DeviceType::CPU;
}

bool is_chosen(const Names& chosen, std::string_view name) {
  return chosen.empty() || std::ranges::count(chosen, name) != 0;
}

Names trace_files(const Names& paths) {
  Names files;
  for (const std::string& path : paths) {
    if (!std::filesystem::is_directory(path)) {
      files.push_back(path);
      continue;
    }
    const size_t before = files.size();
    for (const auto& entry : std::filesystem::directory_iterator(path)) {
      if (entry.path().extension() == ".csv") {
        files.push_back(entry.path());
      }
    }
    if (files.size() == before) {
      throw std::runtime_error(path + " holds no *.csv trace");
    }
  }
  std::ranges::sort(files);
  return files;
}

/// Fills in `options.contenders`, and returns those that were chosen but cannot run.
Names choose_contenders(const Names& chosen, Options& options) {
  Names absent;
  for (const Entrant& entrant : roster()) {
    if (is_chosen(chosen, entrant.name) ||
        (is_millpond(entrant.name) && is_chosen(chosen, kAllOfMillpond))) {
      (is_present(entrant, options.device) ? options.contenders : absent)
          .emplace_back(entrant.name);
    }
  }
  return absent;
}

void choose_baseline(Arguments& arguments) {
  if (arguments.options.baseline.empty()) {
    for (const Suite* suite : {&kBaselineSuite, &kBaselineChurnSuite}) {
      if (std::ranges::count(arguments.suites, suite->name) != 0) {
        throw std::runtime_error("the " + std::string(suite->name) + " suite needs --baseline");
      }
    }
  } else if (arguments.traces.empty() && is_chosen(arguments.suites, kBaselineSuite.name)) {
    throw std::runtime_error("--baseline needs a trace, or a folder of them");
  } else if (arguments.suites.empty()) {
    arguments.suites.emplace_back(kBaselineSuite.name);
    arguments.suites.emplace_back(kBaselineChurnSuite.name);
  }
}

Figures measure_cell(const Cell& cell, const Options& options) {
  for (const Suite* suite : kSuites) {
    if (suite->name == cell.suite) {
      return suite->measure(cell, options);
    }
  }
  throw std::runtime_error("there is no suite named " + cell.suite);
}

Report run_suites(Arguments& arguments) {
  Options& options = arguments.options;
  options.traces = trace_files(arguments.traces);
  Report report;
  add_conditions(report, options.device, choose_contenders(arguments.contenders, options));
  if (!options.baseline.empty()) {
    report.conditions.emplace_back("baseline", options.baseline);
  }
  print_conditions(report);

  const Stopwatch watch;
  for (const Suite* suite : kSuites) {
    if (!is_chosen(arguments.suites, suite->name)) {
      continue;
    }
    if (suite->needs_traces && options.traces.empty()) {
      std::cout << "The " << suite->name << " suite is skipped, as no trace was named.\n\n";
    } else {
      suite->run(options, report);
    }
  }
  print_targets(report);
  std::cout << report.outcomes.size() << " cells took " << format_number(watch.seconds(), 1)
            << " s.\n";
  return report;
}

int run(int argc, char** argv) {
  CLI::App app("Measures Millpond beside other allocators: time and reserved memory together.");
  app.footer(
      "The exit status is 1 if a cell of Millpond's fails. A missed target is not an error.");
  Arguments arguments;
  describe(app, arguments);
  CLI11_PARSE(app, argc, argv);
  arguments.options.device = choose_device(arguments.device);
  if (app.count("--shrink") == 0 && arguments.options.device.is_cpu()) {
    arguments.options.shrink = 16;
  }
  if (!arguments.cell_suite.empty()) {
    answer_and_exit(arguments.cell_workloads, [&](const std::string& workload) {
      return measure_cell({arguments.cell_suite, workload, arguments.cell_contender},
                          arguments.options);
    });
  }
  choose_baseline(arguments);

  // Opened first, so that a bad path does not cost a whole run.
  std::ofstream json;
  if (!arguments.json_path.empty()) {
    json.open(arguments.json_path);
  }
  const auto check_json = [&] {
    if (!json.flush()) {
      throw std::runtime_error("cannot write " + arguments.json_path);
    }
  };
  check_json();
  const Report report = run_suites(arguments);
  if (json.is_open()) {
    json << to_json(report) << '\n';
    check_json();
  }
  const bool failed = std::ranges::any_of(report.outcomes, [](const Outcome& outcome) {
    return !outcome.failure.empty() && is_millpond(outcome.cell.contender);
  });
  return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

}  // namespace
}  // namespace millpond::bench

int main(int argc, char** argv) {
  try {
    return millpond::bench::run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "millpond_bench: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
