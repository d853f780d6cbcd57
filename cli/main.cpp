#include <CLI/CLI.hpp>
#include <algorithm>
#include <functional>
#include <iostream>
#include <string>
#include <string_view>

#include "cli/command_error.h"
#include "cli/commands.h"
#include "cli/device_name.h"
#include "core/sizes.h"

namespace millpond::cli {
namespace {

/// The command that the arguments chose.
using Job = std::function<Output()>;

CLI::App& add_command(CLI::App& app, const char* name, const char* description) {
  CLI::App& command = *app.add_subcommand(name, description);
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

void add_info(CLI::App& app, Job& job) {
  add_command(app, "info", "List the devices and what each supports").callback([&job] {
    job = run_info;
  });
}

void add_replay(CLI::App& app, ReplayOptions& options, Job& job) {
  CLI::App& command = add_command(app, "replay", "Run an allocation trace through the pool");
  command.add_option("TRACE", options.trace_path, "CSV with the columns action,id,size,stream")
      ->type_name("FILE")
      ->required();
  add_parsed_option(command, "--device", options.device, parse_device, "cpu, cuda or cuda:N",
                    "The default is the first GPU, or the CPU if there is none")
      ->type_name("cpu|cuda[:N]");
  add_parsed_option(command, "--limit", options.limit_bytes, parse_size,
                    "a size such as 1048576, 512MiB or 2GiB",
                    "The most memory the pool may hold, in bytes or as 512MiB, 2GiB")
      ->type_name("SIZE");
  command.add_flag("--verify", options.verify,
                   "Mark both ends of each block, and check them at its free");
  command.callback([&] { job = [&options] { return run_replay(options); }; });
}

void print_json(const nlohmann::ordered_json& json) {
  // A path or an id in a message need not be UTF-8.
  std::cout << json.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) << '\n';
}

void run(int argc, char** argv, bool json) {
  CLI::App app("Device memory for inference runtimes", "millpond");
  app.set_version_flag("--version", "millpond " MILLPOND_VERSION);
  app.footer("Exit status: 0 success, 1 the job cannot be done, 2 bad usage or input.");
  app.require_subcommand(0, 1);
  Job job;
  ReplayOptions replay_options;
  add_info(app, job);
  add_replay(app, replay_options, job);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return;
  } catch (const CLI::ParseError& error) {
    throw CommandError(ExitStatus::BadInput, std::string(error.what()) + "; see --help");
  }
  if (!job) {
    std::cerr << app.help();
    throw CommandError(ExitStatus::BadInput, "a command is required");
  }
  const Output output = job();
  if (json) {
    print_json(output.json);
  } else {
    std::cout << output.text;
  }
  if (!std::cout.flush()) {
    throw CommandError(ExitStatus::CannotBeDone, "cannot write to standard output");
  }
}

int report_failure(ExitStatus status, const char* message, bool json) {
  std::cerr << "millpond: " << message << '\n';
  if (json) {
    print_json({{"error", message}});
  }
  return static_cast<int>(status);
}

}  // namespace
}  // namespace millpond::cli

int main(int argc, char** argv) {
  using namespace millpond::cli;
  // Looked for here, so that bad usage is reported as JSON too.
  const bool json = std::find(argv, argv + argc, std::string_view("--json")) != argv + argc;
  try {
    run(argc, argv, json);
    return static_cast<int>(ExitStatus::Success);
  } catch (const CommandError& error) {
    return report_failure(error.status(), error.what(), json);
  } catch (const std::bad_alloc&) {
    return report_failure(ExitStatus::CannotBeDone, "the host is out of memory", json);
  } catch (const std::exception& error) {
    return report_failure(ExitStatus::CannotBeDone, error.what(), json);
  }
}
