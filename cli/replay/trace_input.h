#pragma once

// What every command that reads a trace shares.

#include <iostream>
#include <string>
#include <vector>

namespace millpond::cli {

/// `command` is a `CLI::App`, which only main.cpp includes.
template <typename Command>
void add_trace_device(Command& command, std::string& device) {
  command
      .add_option("--trace-device", device,
                  "Whose rows to read from a trace; the default is the one that allocated most")
      ->type_name("cpu|cuda[:N]|pinned");
}

inline void print_warnings(const std::string& path, const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) {
    std::cerr << "millpond: " << path << ": " << warning << '\n';
  }
}

}  // namespace millpond::cli
