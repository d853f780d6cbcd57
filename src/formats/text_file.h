#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

namespace millpond::formats {

inline constexpr size_t kMaxFileBytes = size_t{1} << 30;

/// All bytes of a file or pipe; "-" is standard input. Throws InputError if it cannot be read or
/// passes `kMaxFileBytes`.
std::string read_file(const std::string& path);

/// Turns UTF-8 or UTF-16, with any line ends, into UTF-8 with "\n" and no byte order mark. Text in
/// an 8-bit code page passes through. Throws InputError for binary data.
std::string decode_text(std::string bytes);

/// The code and the length of the UTF-8 character that `text` starts with; zeros if it is faulty.
std::pair<char32_t, size_t> first_character(std::string_view text);

/// `text` without blanks at either end, no-break and zero-width spaces included.
std::string_view strip_blanks(std::string_view text);

/// Whether `text` is `word`, in any ASCII letter case.
bool spells(std::string_view text, std::string_view word);

}  // namespace millpond::formats
