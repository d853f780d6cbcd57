#include "core/sizes.h"

#include <strings.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdio>

namespace millpond {
namespace {

std::string_view strip(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

bool spells(std::string_view text, std::string_view word) {
  return text.size() == word.size() && strncasecmp(text.data(), word.data(), word.size()) == 0;
}

std::optional<size_t> unit_bytes(std::string_view unit) {
  if (unit.empty() || spells(unit, "b")) {
    return 1;
  }
  const auto prefix = static_cast<char>(std::tolower(static_cast<unsigned char>(unit[0])));
  const size_t power = std::string_view("kmgt").find(prefix);
  unit.remove_prefix(1);
  const bool decimal = spells(unit, "b");
  if (power == std::string_view::npos || !(decimal || unit.empty() || spells(unit, "ib"))) {
    return std::nullopt;
  }
  size_t bytes = 1;
  for (size_t i = 0; i <= power; ++i) {
    bytes *= decimal ? 1000 : 1024;
  }
  return bytes;
}

}  // namespace

std::optional<size_t> parse_size(std::string_view text) {
  text = strip(text);
  size_t whole = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), whole);
  if (error != std::errc{}) {
    return std::nullopt;
  }
  text.remove_prefix(static_cast<size_t>(end - text.data()));

  std::string_view decimals;
  if (text.starts_with('.')) {
    decimals = text.substr(1, text.find_first_not_of("0123456789", 1) - 1);
    text.remove_prefix(1 + decimals.size());
  }
  const std::optional<size_t> unit = unit_bytes(strip(text));
  // "1.024" may be a thousands separator, and there is no fraction of a byte.
  if (!unit || (*unit == 1 && !decimals.empty())) {
    return std::nullopt;
  }
  size_t fraction = 0;
  for (size_t i = decimals.size(); i-- > 0;) {
    fraction = (fraction + static_cast<size_t>(decimals[i] - '0') * *unit) / 10;
  }
  size_t bytes = 0;
  if (__builtin_mul_overflow(whole, *unit, &bytes) ||
      __builtin_add_overflow(bytes, fraction, &bytes)) {
    return std::nullopt;
  }
  return bytes;
}

SizeText::SizeText(size_t bytes) {
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  if (bytes < kKiB) {
    std::snprintf(text_.data(), text_.size(), "%zu B", bytes);
    return;
  }
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024; ++unit) {
    value /= 1024;
  }
  std::snprintf(text_.data(), text_.size(), "%.2f %s", value, kUnits[unit]);
}

}  // namespace millpond
