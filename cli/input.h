#pragma once

// What every command that reads a file shares.

#include <string>
#include <vector>

namespace millpond::cli {

/// What messages call the input; "-" is standard input.
std::string input_name(const std::string& path);

/// The file's bytes, or those of its trace if it is a snapshot of PyTorch. Throws
/// formats::InputError or CommandError.
std::string read_input(const std::string& path);

void print_warnings(const std::string& path, const std::vector<std::string>& warnings);

}  // namespace millpond::cli
