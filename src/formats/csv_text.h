#pragma once

#include <array>
#include <charconv>
#include <string>
#include <string_view>

namespace millpond::formats {

/// Appends `text` as one field of a comma-separated row: quoted if it must be, and after an
/// apostrophe if a spreadsheet would run it as a formula.
void append_text(std::string& row, std::string_view text);

/// With an apostrophe before each formula that a spreadsheet would find if it expected another
/// separator than the comma. It sees the quotes of a row's first field only, so `append_text` does
/// this to the others. Reading leaves these apostrophes, and doing it again adds none.
std::string with_inner_guards(std::string_view text);

/// A field without that apostrophe.
std::string_view unguarded(std::string_view field);

/// As `append_text`, for any bytes, which `unescaped` gives back. The field is one line, and stays
/// one cell whatever delimiter a spreadsheet expects.
void append_escaped(std::string& row, std::string_view text);
std::string unescaped(std::string_view field);

/// Appends the shortest digits that read back as `number`.
template <typename Number>
void append_number(std::string& row, Number number) {
  std::array<char, 32> digits{};
  const char* const end = std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr;
  row.append(digits.data(), static_cast<size_t>(end - digits.data()));
}

}  // namespace millpond::formats
