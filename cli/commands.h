#pragma once

// Each command has a file of its own. Their arguments are declared in main.cpp, so that CLI11 is
// compiled only once.

#include <millpond/device.h>

#include <cstddef>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

namespace millpond::cli {

/// A command's result, for people and for `--json`. A command that fails throws CommandError.
struct Output {
  std::string text;
  nlohmann::ordered_json json;
};

Output run_info();

struct ReplayOptions {
  std::string trace_path;
  std::optional<Device> device;
  std::optional<size_t> limit_bytes;
  bool verify = false;
};

Output run_replay(const ReplayOptions& options);

}  // namespace millpond::cli
