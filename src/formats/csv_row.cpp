#include "formats/csv_row.h"

#include <optional>

#include "formats/text_file.h"

namespace millpond::formats {
namespace {

std::string_view take_until_delimiter(std::string_view text, char delimiter, CsvCursor& cursor) {
  const size_t start = cursor.offset;
  size_t end = start;
  while (end < text.size() && text[end] != delimiter && text[end] != '\n') {
    ++end;
  }
  cursor.offset = end;
  return strip_blanks(text.substr(start, end - start));
}

bool skip_opening_quote(std::string_view text, char delimiter, CsvCursor& cursor) {
  size_t at = cursor.offset;
  while (at < text.size() && text[at] != delimiter && (text[at] == ' ' || text[at] == '\t')) {
    ++at;
  }
  if (at == text.size() || text[at] != '"') {
    return false;
  }
  cursor.offset = at + 1;
  return true;
}

std::optional<std::string_view> take_quoted(std::string& text, CsvCursor& cursor) {
  const size_t start = cursor.offset;
  size_t kept = start;
  while (cursor.offset < text.size()) {
    const char c = text[cursor.offset++];
    if (c == '"') {
      if (text[cursor.offset] != '"') {
        return strip_blanks(std::string_view(text).substr(start, kept - start));
      }
      ++cursor.offset;
    } else if (c == '\n') {
      ++cursor.line;
    }
    text[kept++] = c;
  }
  return std::nullopt;
}

}  // namespace

const char* split_row(std::string& text, char delimiter, CsvCursor& cursor,
                      std::vector<std::string_view>& fields) {
  fields.clear();
  for (bool more = true; more;) {
    if (fields.size() == kMaxCsvColumns) {
      static_assert(kMaxCsvColumns == 16384);
      return "the row has more fields than the limit of 16384";
    }
    if (skip_opening_quote(text, delimiter, cursor)) {
      const std::optional<std::string_view> field = take_quoted(text, cursor);
      if (!field) {
        return "a quote is never closed";
      }
      if (!take_until_delimiter(text, delimiter, cursor).empty()) {
        return "text follows a closing quote; write a quote inside a field as two";
      }
      fields.push_back(*field);
    } else {
      fields.push_back(take_until_delimiter(text, delimiter, cursor));
    }
    more = cursor.offset < text.size() && text[cursor.offset++] == delimiter;
  }
  ++cursor.line;
  while (!fields.empty() && fields.back().empty()) {
    fields.pop_back();
  }
  return nullptr;
}

}  // namespace millpond::formats
