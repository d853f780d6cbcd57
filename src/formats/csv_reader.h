#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/csv_row.h"

namespace millpond::formats {

/// A column that a format knows.
struct CsvColumn {
  /// Its name in messages, then any others that a header may use.
  std::vector<std::string_view> names;
  bool required = true;
};

/// Reads a table as people save it: see docs/file-formats.md. Every failure is an InputError.
/// Columns are named by their place in the constructor's list. Views last as long as the reader.
class CsvReader {
 public:
  /// Finds the header, which is the first row that names every required column, and with it the
  /// delimiter.
  CsvReader(std::string bytes, std::vector<CsvColumn> columns);
  CsvReader(const CsvReader&) = delete;
  CsvReader& operator=(const CsvReader&) = delete;

  /// Moves to the next row that is neither empty nor a comment. False at the end.
  bool next_row();

  /// The line on which the row starts, from 1.
  [[nodiscard]] size_t line() const { return line_; }

  /// The header's fields, and the row's, which may be fewer.
  [[nodiscard]] const std::vector<std::string_view>& header() const { return header_; }
  [[nodiscard]] const std::vector<std::string_view>& fields() const { return fields_; }

  [[nodiscard]] bool has(size_t column) const { return places_[column] < header_.size(); }
  /// Where the header has the column, and which of the column's names it uses.
  [[nodiscard]] size_t place(size_t column) const { return places_[column]; }
  [[nodiscard]] std::string_view name(size_t column) const;

  /// Adds one for each column that the file lacks while it has an unknown one of a like name.
  void add_warnings(std::vector<std::string>& warnings) const;

  /// Whether nothing at all follows the row.
  [[nodiscard]] bool is_at_end() const { return cursor_.offset >= text_.size(); }
  /// No fewer than the rows that are left.
  [[nodiscard]] size_t lines_left() const;

  /// Empty if the row or the file has no such field.
  [[nodiscard]] std::string_view field(size_t column) const;
  /// The field, which must not be empty.
  [[nodiscard]] std::string_view text(size_t column) const;
  /// The field, which must be a whole number that is not negative.
  [[nodiscard]] uint64_t number(size_t column) const;
  /// The same, but it may be negative.
  [[nodiscard]] int64_t signed_number(size_t column) const;

  /// Throws the column's name, its field and `fault`, with the row's line.
  [[noreturn]] void refuse_field(size_t column, const char* fault) const;
  /// Throws `cause`, with the row's line.
  [[noreturn]] void refuse(const std::string& cause) const;

 private:
  void find_header();
  void read_row();
  void place_columns();

  std::string text_;
  std::vector<CsvColumn> columns_;
  /// Where each column is in a row, or past the end of every row if the file lacks it.
  std::vector<size_t> places_;
  std::vector<std::string_view> fields_;
  std::vector<std::string_view> header_;
  CsvCursor cursor_;
  size_t line_ = 0;
  char delimiter_ = ',';
};

}  // namespace millpond::formats
