#pragma once

#include <string>

namespace millpond::test {

struct Outcome {
  int status = -1;
  std::string out;
  std::string err;
};

/// Runs `millpond` through the shell, in a new folder where trace.csv holds a header and `rows`.
/// `environment` is a list of NAME=VALUE.
Outcome run_command(const std::string& arguments, const std::string& rows = "",
                    const std::string& environment = "");

}  // namespace millpond::test
