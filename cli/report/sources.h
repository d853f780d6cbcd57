#pragma once

// Where in the program each block came from.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "formats/trace.h"

namespace millpond::cli {

struct SourceFrame {
  /// The source file, or where there is no line, perhaps a binary and an offset in it.
  std::string file;
  uint32_t line = 0;
  std::string function;
  bool is_library = false;
};

struct SourceStack : formats::Stack {
  /// The frame that is blamed. Stacks that blame the same source line have the same one.
  uint32_t blamed = 0;
};

/// The first frame and the first stack stand for none.
struct Sources {
  std::vector<SourceFrame> frames{1};
  std::vector<SourceStack> stacks{1};

  [[nodiscard]] bool has_stacks() const { return stacks.size() > 1; }
};

/// Looks up native frames, and blames a line for each stack. The allocations and refusals of
/// `details` then name the stacks of the result.
Sources find_sources(formats::TraceDetails& details, std::vector<std::string>& warnings);

}  // namespace millpond::cli
