#include "formats/csv_reader.h"

#include <algorithm>
#include <utility>

#include "formats/input_error.h"
#include "formats/likeness.h"
#include "formats/text_file.h"
#include "formats/whole_number.h"

namespace millpond::formats {
namespace {

// Bounds the search for a header, so that a file of another kind is refused at once.
constexpr size_t kHeaderSearchBytes = size_t{1} << 16;

// The name of `column` that `field` spells, or nothing.
std::string_view name_in(std::string_view field, const CsvColumn& column) {
  if (field.starts_with('#')) {  // NumPy writes its header as a comment.
    field = strip_blanks(field.substr(1));
  }
  std::string joined(field);
  std::replace_if(
      joined.begin(), joined.end(), [](char c) { return c == ' ' || c == '-'; }, '_');
  const auto found = std::find_if(column.names.begin(), column.names.end(),
                                  [&](std::string_view name) { return spells(joined, name); });
  return found == column.names.end() ? std::string_view() : *found;
}

bool names_column(std::string_view field, const CsvColumn& column) {
  return !name_in(field, column).empty();
}

std::vector<std::string_view> missing_columns(const std::vector<CsvColumn>& columns,
                                              const std::vector<std::string_view>& fields) {
  std::vector<std::string_view> missing;
  for (const CsvColumn& column : columns) {
    const auto matches = [&](std::string_view field) { return names_column(field, column); };
    if (column.required && std::none_of(fields.begin(), fields.end(), matches)) {
      missing.push_back(column.names.front());
    }
  }
  return missing;
}

std::string listed(const std::vector<std::string_view>& names) {
  std::string list;
  for (const std::string_view name : names) {
    list += (list.empty() ? "" : ", ") + shown(name);
  }
  return list;
}

}  // namespace

CsvReader::CsvReader(std::string bytes, std::vector<CsvColumn> columns)
    : text_(decode_text(std::move(bytes))), columns_(std::move(columns)) {
  if (text_.find_first_not_of(" \t\n") == std::string::npos) {
    throw InputError("the file is empty");
  }
  find_header();
  read_row();
  place_columns();
}

void CsvReader::find_header() {
  const std::vector<std::string_view> required = missing_columns(columns_, {});
  std::vector<std::string_view> fewest_missing = required;
  size_t closest_line = 1;

  const std::string_view start = std::string_view(text_).substr(0, kHeaderSearchBytes);
  for (CsvCursor at; at.offset < start.size(); ++at.line) {
    const size_t end = std::min(start.find('\n', at.offset), start.size());
    for (const char delimiter : {',', ';', '\t', '|'}) {
      // A copy, as splitting writes; one line, as a title may have a stray quote.
      std::string row(start.substr(at.offset, end - at.offset));
      CsvCursor in_row;
      if (split_row(row, delimiter, in_row, fields_) != nullptr) {
        continue;
      }
      std::vector<std::string_view> missing = missing_columns(columns_, fields_);
      if (missing.empty()) {
        cursor_ = at;
        delimiter_ = delimiter;
        return;
      }
      if (missing.size() < fewest_missing.size()) {
        fewest_missing = std::move(missing);
        closest_line = at.line;
      }
    }
    at.offset = end + 1;
  }
  if (fewest_missing.size() == required.size()) {
    throw InputError(closest_line, "missing header; a row must name the columns " +
                                       listed(required) +
                                       ", with commas, semicolons or tabs between");
  }
  throw InputError(closest_line, "missing column " + listed(fewest_missing) + " in the header");
}

void CsvReader::place_columns() {
  header_ = fields_;
  for (const CsvColumn& column : columns_) {
    const auto matches = [&](std::string_view field) { return names_column(field, column); };
    if (std::count_if(fields_.begin(), fields_.end(), matches) > 1) {
      refuse("the header has the column " + shown(column.names.front()) + " twice");
    }
    const auto found = std::find_if(fields_.begin(), fields_.end(), matches);
    places_.push_back(static_cast<size_t>(found - fields_.begin()));
  }
}

void CsvReader::read_row() {
  line_ = cursor_.line;
  if (const char* fault = split_row(text_, delimiter_, cursor_, fields_)) {
    refuse(fault);
  }
}

bool CsvReader::next_row() {
  while (cursor_.offset < text_.size()) {
    read_row();
    // An id may start with '#' too, so a comment must stand alone in its row.
    if (fields_.empty() || (fields_.size() == 1 && fields_[0].starts_with('#'))) {
      continue;
    }
    if (fields_.size() > header_.size()) {
      refuse("the row has " + std::to_string(fields_.size()) + " fields but the header has " +
             std::to_string(header_.size()) + "; does a number have a thousands separator?");
    }
    return true;
  }
  return false;
}

std::string_view CsvReader::name(size_t column) const {
  return has(column) ? name_in(header_[places_[column]], columns_[column])
                     : columns_[column].names.front();
}

void CsvReader::add_warnings(std::vector<std::string>& warnings) const {
  std::vector<bool> is_explained(header_.size() + 1);
  for (const size_t place : places_) {
    is_explained[place] = true;
  }
  for (size_t column = 0; column < columns_.size(); ++column) {
    for (size_t place = 0; place < header_.size() && !has(column); ++place) {
      if (!is_explained[place] && resembles(header_[place], name(column))) {
        is_explained[place] = true;
        warnings.push_back("the column " + shown(header_[place]) +
                           " is ignored; to have it count, name it " + shown(name(column)));
        break;
      }
    }
  }
}

size_t CsvReader::lines_left() const {
  const std::string_view rest = std::string_view(text_).substr(cursor_.offset);
  return static_cast<size_t>(std::count(rest.begin(), rest.end(), '\n')) + 1;
}

std::string_view CsvReader::field(size_t column) const {
  return places_[column] < fields_.size() ? fields_[places_[column]] : std::string_view();
}

std::string_view CsvReader::text(size_t column) const {
  const std::string_view value = field(column);
  if (value.empty()) {
    refuse("missing value in the column " + shown(name(column)));
  }
  return value;
}

uint64_t CsvReader::number(size_t column) const {
  const WholeNumber number = parse_whole_number(text(column));
  if (number.fault != nullptr) {
    refuse_field(column, number.fault);
  }
  return number.value;
}

int64_t CsvReader::signed_number(size_t column) const {
  const SignedNumber number = parse_signed_number(text(column));
  if (number.fault != nullptr) {
    refuse_field(column, number.fault);
  }
  return number.value;
}

void CsvReader::refuse_field(size_t column, const char* fault) const {
  refuse(std::string(name(column)) + " " + shown(field(column)) + " " + fault);
}

void CsvReader::refuse(const std::string& cause) const { throw InputError(line_, cause); }

}  // namespace millpond::formats
