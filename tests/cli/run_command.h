#pragma once

#include <string>

namespace millpond::test {

struct Outcome {
  int status = -1;
  std::string out;
  std::string err;
};

/// Runs a shell script in a new folder, where $MILLPOND is the command and the file `name` holds
/// `text`.
Outcome run_script(const std::string& script, const std::string& name, const std::string& text);

/// Expects that status, `words` on standard error and nothing on standard output.
void expect_failure(const Outcome& outcome, int status, const std::string& words);

/// Runs `millpond` through the shell, in a new folder where trace.csv holds a header and `rows`.
/// `environment` is a list of NAME=VALUE.
Outcome run_command(const std::string& arguments, const std::string& rows = "",
                    const std::string& environment = "");

}  // namespace millpond::test
