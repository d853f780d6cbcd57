#pragma once

#include <string>

namespace millpond::test {

/// Whether this process is a run of one test, started by `rerun`. It prints only failures.
bool is_child();

struct ChildOutcome {
  /// The exit status, or -1 after a signal.
  int status = -1;
  /// Standard output and standard error together.
  std::string output;
};

/// Runs the current test again in a new process. `prefix` is shell words to put before the program:
/// variables, or a tool to run it under.
ChildOutcome rerun(const std::string& prefix = "");

/// In a child, returns true. Otherwise expects `rerun` to succeed in silence, and returns false.
bool continues_in_child(const std::string& prefix = "");

}  // namespace millpond::test
