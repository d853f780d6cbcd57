#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>
#include <string_view>

namespace millpond::formats {

/// A file that cannot be read or is not well-formed. The message gives the cause and, where there
/// is one, the line; the caller adds the file's name.
class InputError : public std::runtime_error {
 public:
  explicit InputError(const std::string& cause) : std::runtime_error(cause) {}
  InputError(size_t line, const std::string& cause)
      : std::runtime_error("line " + std::to_string(line) + ": " + cause) {}
};

/// A value from a file as a message shows it: quoted, short, and with no control characters.
inline std::string shown(std::string_view value) {
  constexpr size_t kMaxShown = 40;
  std::string text = "\"";
  for (const char c : value.substr(0, kMaxShown)) {
    text += static_cast<unsigned char>(c) < ' ' ? '?' : c;
  }
  return text + (value.size() > kMaxShown ? "...\"" : "\"");
}

}  // namespace millpond::formats
