#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "formats/csv_reader.h"
#include "formats/trace.h"

namespace millpond::formats {

/// Reads the rows of a recording that define frames and stacks. Calls throw InputError.
class StackReader {
 public:
  static std::vector<CsvColumn> columns();

  /// `csv` has `columns()` from `first_column` on, and must outlive the reader.
  StackReader(const CsvReader& csv, size_t id_column, size_t first_column)
      : csv_(csv), id_column_(id_column), first_column_(first_column) {}

  static bool defines(std::string_view action);
  /// The row's action must be one that `defines`.
  void add_row(std::string_view action);
  /// The stack that the row names, as an index into `TraceDetails::stacks`.
  [[nodiscard]] uint32_t stack_of_row() const;

  void finish(TraceDetails& details) &&;

 private:
  /// From the file's ids to indexes. A tree, as ids can be chosen so that their hashes clash.
  using Ids = std::map<uint64_t, uint32_t>;

  [[nodiscard]] Frame read_frame() const;
  void define(Ids& ids, size_t index) const;
  [[nodiscard]] uint32_t look_up(const Ids& ids, size_t column) const;

  const CsvReader& csv_;
  size_t id_column_;
  size_t first_column_;
  Ids frame_ids_;
  Ids stack_ids_;
  std::vector<Frame> frames_;
  std::vector<Stack> stacks_{1};
};

}  // namespace millpond::formats
