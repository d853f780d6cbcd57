#pragma once

// PyTorch's memory snapshots, which only the Python package reads.

#include <string>
#include <string_view>

namespace millpond::cli {

inline constexpr const char* kHowToGetConvert =
    "`millpond convert` needs the Python package; install that with `pip install .` in Millpond's "
    "source, and run the command as `python -m millpond`";

/// Whether the Python package started this command.
bool has_python_package();

/// Whether the bytes are a pickle.
bool is_snapshot(std::string_view bytes);

/// Throws formats::InputError, also if there is no Python package, or CommandError.
std::string trace_of_snapshot(std::string_view bytes);

}  // namespace millpond::cli
