#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace millpond {

inline constexpr size_t kKiB = size_t{1} << 10;
inline constexpr size_t kMiB = size_t{1} << 20;
inline constexpr size_t kGiB = size_t{1} << 30;

/// `unit` is a power of two.
constexpr size_t round_down(size_t value, size_t unit) { return value & ~(unit - 1); }
constexpr size_t round_up(size_t value, size_t unit) { return round_down(value + unit - 1, unit); }

/// `a - b`, or 0 if that would be negative.
constexpr size_t excess(size_t a, size_t b) { return a > b ? a - b : 0; }

/// Reads "4096", "512MiB", "1.5 GiB" or "2GB", in any letter case. KiB to TiB, and K to T alone,
/// are powers of 1024; KB to TB are powers of 1000. Empty if the text is no size, or overflows.
std::optional<size_t> parse_size(std::string_view text);

/// A size for people to read, such as "1.50 GiB". Uses no heap.
class SizeText {
 public:
  explicit SizeText(size_t bytes);
  [[nodiscard]] const char* c_str() const { return text_.data(); }

 private:
  std::array<char, 32> text_{};
};

/// "1048576 bytes (1.00 MiB)".
inline std::string exact_size(size_t bytes) {
  const std::string exact = std::to_string(bytes) + " bytes";
  return bytes < kKiB ? exact : exact + " (" + SizeText(bytes).c_str() + ")";
}

}  // namespace millpond
