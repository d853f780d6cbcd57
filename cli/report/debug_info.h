#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "formats/frame.h"

namespace millpond::cli {

/// What a binary says of an address. Any part may be empty or 0.
struct Call {
  std::string file;
  uint32_t line = 0;
  std::string function;
};

/// For each frame, the calls at its offset, innermost first. There are none if it is not native, or
/// if its binary is not here as it was, which a warning then says. Runs addr2line.
std::vector<std::vector<Call>> look_up_calls(const std::vector<formats::Frame>& frames,
                                             std::vector<std::string>& warnings);

}  // namespace millpond::cli
