#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace millpond::formats {

/// As many as a spreadsheet has.
inline constexpr size_t kMaxCsvColumns = 16384;

/// A place in decoded text.
struct CsvCursor {
  size_t offset = 0;
  size_t line = 1;
};

/// Splits the row at `cursor` into `fields`, stripped of blanks and quotes, and moves past it.
/// Empty fields at its end are dropped, so an empty row has none. The fields point into `text`,
/// where doubled quotes are undone in place. Returns null, or what is wrong with the row.
const char* split_row(std::string& text, char delimiter, CsvCursor& cursor,
                      std::vector<std::string_view>& fields);

}  // namespace millpond::formats
