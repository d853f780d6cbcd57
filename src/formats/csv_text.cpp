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

std::string with_inner_guards(std::string_view text) {
  constexpr std::string_view kSeparators = ";\t\n";
  std::string guarded;
  for (size_t end = 0; !text.empty(); text.remove_prefix(end)) {
    end = std::min(text.find_first_of(kSeparators), text.size() - 1) + 1;
    std::string_view cell = text.substr(0, text.find_first_of(kSeparators));
    cell.remove_prefix(std::min(cell.find_first_not_of('"'), cell.size()));
    if (!guarded.empty() && !cell.starts_with('\'') && needs_guard(cell)) {
      guarded += '\'';
    }
    guarded += text.substr(0, end);
  }
  return guarded;
}

void append_text(std::string& row, std::string_view text) {
  const bool quoted = text.find_first_of(",;\t\"\n") != std::string_view::npos;
  const bool is_first = row.empty() || row.back() == '\n';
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
  for (const char c : is_first ? std::string(text) : with_inner_guards(text)) {
    row.append(c == '"' ? 2 : 1, c);
  }
  row += '"';
}

std::string_view unguarded(std::string_view field) {
  return field.starts_with('\'') && needs_guard(field) ? field.substr(1) : field;
}

void append_escaped(std::string& row, std::string_view text) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string escaped;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    // Readers drop blanks at the ends, which could bare a formula.
    const bool is_outer_blank = byte == ' ' && (at == 0 || at + 1 == text.size());
    if (byte < ' ' || byte == 0x7F || byte == '\\' || byte == ';' || is_outer_blank) {
      escaped.append({'\\', 'x', kDigits[byte / 16], kDigits[byte % 16]});
    } else {
      escaped += text[at];
    }
  }
  append_text(row, escaped);
}

std::string unescaped(std::string_view field) {
  std::string text;
  for (field = unguarded(field); !field.empty();) {
    unsigned char byte = 0;
    const bool is_escape =
        field.size() >= 4 && field.starts_with("\\x") &&
        std::from_chars(field.data() + 2, field.data() + 4, byte, 16).ptr == field.data() + 4;
    text += is_escape ? static_cast<char>(byte) : field.front();
    field.remove_prefix(is_escape ? 4 : 1);
  }
  return text;
}

}  // namespace millpond::formats
