#pragma once

#include <string>
#include <vector>

namespace millpond::cli {

/// What `run` starts.
struct Program {
  std::string path;
  /// With its own name first.
  std::vector<std::string> arguments;
  bool is_python = false;
};

bool is_binary(const std::string& path);

/// `words` is not empty. An option, or a local script, is given to `python`, or if that is empty to
/// python3. Throws CommandError if there is no such program.
Program find_program(std::vector<std::string> words, const std::string& python);

}  // namespace millpond::cli
