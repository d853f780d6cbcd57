#pragma once

#include <vector>

#include "formats/plan_table.h"
#include "formats/problem_columns.h"

namespace millpond::formats {

/// Follows the reader of a problem, and writes its header and rows into a table as clean CSV.
class PlanWriter {
 public:
  PlanWriter(const CsvReader& csv, bool several_memories, PlanTable& table);

  /// `buffer` was read from the reader's current row. Throws InputError.
  void add_row(const PlanBuffer& buffer, size_t index);

 private:
  const CsvReader& csv_;
  PlanTable& table_;
  bool inclusive_;
  /// The plan's columns.
  std::vector<ProblemColumn> layout_;
};

}  // namespace millpond::formats
