#pragma once

#include <cstdint>
#include <vector>

#include "formats/csv_reader.h"

namespace millpond::formats {

// clang-format off
enum ProblemColumn : uint8_t {
  kId, kLower, kUpper, kSize, kAlignment, kHint, kGaps, kWeight, kAlias, kAliasOffset, kMemory,
  kOffset, kUnknown
};
// clang-format on

/// In the order of `ProblemColumn`.
inline std::vector<CsvColumn> problem_columns(bool needs_offset) {
  return {{{"id", "buffer", "buffer_id"}},
          {{"lower", "begin", "start"}},
          {{"upper", "end"}},
          {{"size"}},
          {{"alignment"}, false},
          {{"hint"}, false},
          {{"gaps"}, false},
          {{"weight"}, false},
          {{"alias"}, false},
          {{"alias_offset"}, false},
          {{"memory"}, false},
          {{"offset"}, needs_offset}};
}

/// The column `end` is the last time at which a buffer is live, and `upper` the first after it.
inline bool is_inclusive(const CsvReader& csv) { return csv.name(kUpper) == "end"; }

}  // namespace millpond::formats
