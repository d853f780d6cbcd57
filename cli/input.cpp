#include "cli/input.h"

#include <iostream>

#include "cli/snapshot.h"
#include "formats/text_file.h"

namespace millpond::cli {

std::string input_name(const std::string& path) { return path == "-" ? "standard input" : path; }

std::string read_input(const std::string& path) {
  std::string bytes = formats::read_file(path);
  if (is_snapshot(bytes)) {
    return trace_of_snapshot(bytes);
  }
  return bytes;
}

void print_warnings(const std::string& path, const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) {
    std::cerr << "millpond: " << input_name(path) << ": " << warning << '\n';
  }
}

}  // namespace millpond::cli
