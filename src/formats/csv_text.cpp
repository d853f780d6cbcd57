#include "formats/csv_text.h"

#include <algorithm>

namespace millpond::formats {
namespace {

bool is_negative_number(std::string_view text) {
  double value = 0;
  const char* const last = text.data() + text.size();
  return text.find_first_of("0123456789") == 1 &&
         std::from_chars(text.data(), last, value).ptr == last;
}

// Text that only looks guarded needs a guard too, or reading it would take its own apostrophe.
bool needs_guard(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of("'\n"), text.size()));
  return text.starts_with('=') || text.starts_with('+') || text.starts_with('@') ||
         (text.starts_with('-') && !is_negative_number(text));
}

}  // namespace

void append_text(std::string& row, std::string_view text) {
  const bool quoted = std::any_of(text.begin(), text.end(),
                                  [](char c) { return c == ',' || c == '"' || c == '\n'; });
  if (quoted) {
    row += '"';
  }
  if (needs_guard(text)) {
    row += '\'';
  }
  if (!quoted) {
    row += text;
    return;
  }
  for (const char c : text) {
    row.append(c == '"' ? 2 : 1, c);
  }
  row += '"';
}

std::string_view unguarded(std::string_view field) {
  return field.starts_with('\'') && needs_guard(field) ? field.substr(1) : field;
}

}  // namespace millpond::formats
