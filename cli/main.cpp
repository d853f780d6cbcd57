#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <functional>
#include <iostream>
#include <string>
#include <string_view>

#include "cli/command_error.h"
#include "cli/commands.h"
#include "cli/device_name.h"
#include "cli/snapshot.h"
#include "cli/subcommands.h"
#include "core/sizes.h"

namespace millpond::cli {
namespace {

/// The command that the arguments chose.
using Job = std::function<Output()>;

constexpr const char* kASize = "a size such as 1048576, 512MiB or 2GiB";

template <typename T>
std::optional<T> parse_amount(std::string_view text) {
  T value{};
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value);
  const bool good = error == std::errc{} && end == last && static_cast<double>(value) >= 0;
  return good ? std::optional(value) : std::nullopt;
}

void list_commands(CLI::App& app) {
  for (const auto& [name, summary] : kSubcommands) {
    const bool is_absent = name == "convert" && !has_python_package();
    app.add_subcommand(std::string(name),
                       std::string(summary) + (is_absent ? " (needs the Python package)" : ""));
  }
}

void require_subcommand(const std::string& word) {
  const auto is_it = [&](const auto& subcommand) { return subcommand.first == word; };
  if (!word.starts_with('-') && std::ranges::none_of(kSubcommands, is_it)) {
    throw CommandError(ExitStatus::BadInput,
                       '"' + word + "\" is no subcommand; to run it, write `millpond run " + word +
                           "`, or see --help");
  }
}

CLI::App& add_command(CLI::App& app, const char* name) {
  CLI::App& command = *app.get_subcommand(name);
  command.add_flag("--json")->description("Print one JSON object")->disable_flag_override();
  return command;
}

template <typename T>
CLI::Option* add_parsed_option(CLI::App& command, const char* name, std::optional<T>& value,
                               std::optional<T> (*parse)(std::string_view), const char* expected,
                               const char* description) {
  const auto store = [=, &value](const std::string& text) {
    value = parse(text);
    if (!value) {
      throw CLI::ValidationError(name, '"' + text + "\" is not " + expected);
    }
  };
  return command.add_option_function<std::string>(name, store, description);
}

void add_trace_device(CLI::App& command, std::string& device) {
  command
      .add_option("--trace-device", device,
                  "Which device's allocations to read; by default, the one that allocated most")
      ->type_name("cpu|cuda[:N]|pinned");
}

void add_info(CLI::App& app, Job& job) {
  add_command(app, "info").footer("")->callback([&job] { job = run_info; });
}

void add_replay(CLI::App& app, ReplayOptions& options, Job& job) {
  CLI::App& command = add_command(app, "replay");
  command.add_option("TRACE", options.trace_path, "A trace, a log of RMM or a snapshot of PyTorch")
      ->type_name("FILE")
      ->required();
  add_parsed_option(command, "--device", options.device, parse_device, "cpu, cuda or cuda:N",
                    "The default is the first GPU, or the CPU if there is none")
      ->type_name("cpu|cuda[:N]");
  add_parsed_option(command, "--limit", options.limit_bytes, parse_size, kASize,
                    "The most memory the pool may hold, in bytes or as 512MiB, 2GiB")
      ->type_name("SIZE");
  add_trace_device(command, options.trace_device);
  command.add_flag("--verify", options.verify,
                   "Mark both ends of each block, and check them at its free");
  command.callback([&] { job = [&options] { return run_replay(options); }; });
}

void add_source(CLI::App& command, ProblemSource& source, const char* name, const char* file,
                const char* capacity) {
  command.add_option(name, source.path, file)->type_name("FILE")->required();
  add_parsed_option(command, "--capacity", source.capacity, parse_size, kASize, capacity)
      ->type_name("SIZE");
  command
      .add_option("--memory", source.memories,
                  "A memory, such as sram=2MiB or hbm@cuda:0; give one for each, fastest first")
      ->type_name("NAME[=CAPACITY][@DEVICE]")
      ->allow_extra_args(false);
}

void add_plan(CLI::App& app, PlanCommandOptions& options, Job& job) {
  CLI::App& command = add_command(app, "plan");
  add_source(command, options.source, "PROBLEM",
             "CSV with the columns id,lower,upper,size, or a trace",
             "Stop at the first plan that fits, in bytes or as 512MiB, 2GiB");
  command
      .add_option_function<std::string>(
          "-o,--output", [&options](const std::string& path) { options.output_path = path; },
          "Where the plan goes; without this or --json, to standard output")
      ->type_name("PLAN");
  add_trace_device(command, options.source.trace_device);
  CLI::Option* const time_limit =
      add_parsed_option(command, "--time-limit", options.time_limit_seconds, parse_amount<double>,
                        "a number of seconds", "When to stop searching; the default is 10")
          ->type_name("SECONDS");
  add_parsed_option(command, "--work-budget", options.work_budget, parse_amount<uint64_t>,
                    "a whole number",
                    "Stop after this many steps of about 1 ms, for the same plan on every machine")
      ->type_name("UNITS")
      ->excludes(time_limit);
  add_parsed_option(command, "--threads", options.threads, parse_amount<unsigned>, "a whole number",
                    "The default is every core")
      ->type_name("N");
  command.callback([&] { job = [&options] { return run_plan(options); }; });
}

void add_check(CLI::App& app, ProblemSource& source, Job& job) {
  CLI::App& command = add_command(app, "check");
  add_source(command, source, "PLAN", "CSV with the columns id,lower,upper,size,offset",
             "The most that the arena may take, in bytes or as 512MiB, 2GiB");
  command.callback([&] { job = [&source] { return run_check(source); }; });
}

void add_report(CLI::App& app, ReportOptions& options, Job& job) {
  CLI::App& command = add_command(app, "report");
  command
      .add_option("FILE", options.path, "A trace, a log of RMM, a snapshot of PyTorch, or a plan")
      ->type_name("")
      ->required();
  command.add_option("-o,--output", options.output_path, "Where the page goes")
      ->type_name("PAGE.html")
      ->required();
  add_trace_device(command, options.trace_device);
  command.callback([&] { job = [&options] { return run_report(options); }; });
}

void print_json(const nlohmann::ordered_json& json) {
  // A path or an id in a message need not be UTF-8.
  std::cout << json.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) << '\n';
}

int report_failure(ExitStatus status, const std::string& message, bool json,
                   nlohmann::ordered_json details = {}) {
  std::cerr << "millpond: " << message << '\n';
  if (json) {
    details["error"] = message;
    print_json(details);
  }
  return static_cast<int>(status);
}

int run(int argc, char** argv, bool json) {
  // The package takes this one itself.
  if (argc > 1 && argv[1] == std::string_view("convert")) {
    throw CommandError(ExitStatus::CannotBeDone, kHowToGetConvert);
  }
  CLI::App app("Runs GPU programs in less memory, and shows where their memory goes", "millpond");
  app.set_version_flag("--version", "millpond " MILLPOND_VERSION);
  app.footer(
      "A file may be -, for standard input or output.\n"
      "Exit status: 0 success, 1 the job cannot be done, 2 bad usage or input.");
  app.require_subcommand(0, 1);
  Job job;
  ReplayOptions replay_options;
  PlanCommandOptions plan_options{.json = json};
  ProblemSource checked;
  ReportOptions report_options{.json = json};
  list_commands(app);
  if (argc > 1) {
    require_subcommand(argv[1]);
  }
  add_info(app, job);
  add_replay(app, replay_options, job);
  add_plan(app, plan_options, job);
  add_check(app, checked, job);
  add_report(app, report_options, job);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw CommandError(ExitStatus::BadInput, std::string(error.what()) + "; see --help");
  }
  if (!job) {
    std::cerr << app.help();
    throw CommandError(ExitStatus::BadInput, "a command is required");
  }
  const Output output = job();
  if (!output.failure.empty()) {
    return report_failure(ExitStatus::CannotBeDone, output.failure, json, output.json);
  }
  if (json) {
    print_json(output.json);
  } else {
    std::cout << output.text;
  }
  if (!std::cout.flush()) {
    throw CommandError(ExitStatus::CannotBeDone, "cannot write to standard output");
  }
  return static_cast<int>(ExitStatus::Success);
}

}  // namespace
}  // namespace millpond::cli

int main(int argc, char** argv) {
  using namespace millpond::cli;
  if (argc > 1 && argv[1] == std::string_view("run")) {
    return run_program({argv + 2, argv + argc});
  }
  // Looked for here, so that bad usage is reported as JSON too.
  const bool json = std::find(argv, argv + argc, std::string_view("--json")) != argv + argc;
  try {
    return run(argc, argv, json);
  } catch (const CommandError& error) {
    return report_failure(error.status(), error.what(), json);
  } catch (const std::bad_alloc&) {
    return report_failure(ExitStatus::CannotBeDone, "the host is out of memory", json);
  } catch (const std::exception& error) {
    return report_failure(ExitStatus::CannotBeDone, error.what(), json);
  }
}
