#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/csv_reader.h"

namespace millpond::formats {

/// Follows a column of times, and never runs backwards. Nothing but a report needs times, and
/// spreadsheets mangle them, so one that cannot be read costs only the times.
class TraceClock {
 public:
  TraceClock(const CsvReader& csv, size_t column) : csv_(csv), column_(column) {}

  // Each gives the time of the reader's row; that of the row before, if it has none.

  /// Reads nanoseconds, perhaps rounded as in 1.23457E+11.
  uint64_t read_nanoseconds();
  /// Reads HH:MM:SS.ffffff, and counts from the first row, across midnights.
  uint64_t read_time_of_day();

  [[nodiscard]] bool has_times() const { return has_read_ && fault_.empty(); }
  void add_warning(std::vector<std::string>& warnings) const;

 private:
  std::optional<uint64_t> read(std::optional<uint64_t> (*parse)(std::string_view));

  const CsvReader& csv_;
  size_t column_;
  uint64_t now_ = 0;
  std::optional<uint64_t> time_of_day_;
  bool has_read_ = false;
  std::string fault_;
};

}  // namespace millpond::formats
