#include "formats/whole_number.h"

#include <charconv>
#include <string>

namespace millpond::formats {
namespace {

using namespace std::string_view_literals;

constexpr auto kDigits = "0123456789"sv;
constexpr WholeNumber kMalformed{0, "is not a whole number"};

WholeNumber from_digits(std::string_view digits, int base) {
  WholeNumber number;
  const char* const last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data(), last, number.value, base);
  if (end != last || error == std::errc::invalid_argument) {
    return kMalformed;
  }
  return error == std::errc{} ? number : WholeNumber{0, "overflows 64 bits"};
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of(kDigits));
  text.remove_prefix(digits.size());
  return digits;
}

bool starts_with_group(std::string_view text, std::string_view separator) {
  if (!text.starts_with(separator)) {
    return false;
  }
  text.remove_prefix(separator.size());
  return take_digits(text).size() == 3;
}

// Digits, perhaps in groups of three, perhaps followed by a fraction and an exponent.
WholeNumber from_decorated(std::string_view text) {
  std::string digits(take_digits(text));
  if (digits.empty()) {
    return kMalformed;
  }
  std::string_view separator;
  size_t groups = 0;
  if (digits.size() <= 3 && digits[0] != '0' &&
      text.find_first_of("eE") == std::string_view::npos) {
    for (const auto candidate :
         {","sv, "."sv, " "sv, "'"sv, "_"sv, "\u00A0"sv, "\u2019"sv, "\u202F"sv}) {
      for (; (groups == 0 || separator == candidate) && starts_with_group(text, candidate);
           ++groups) {
        separator = candidate;
        text.remove_prefix(separator.size());
        digits += take_digits(text);
      }
    }
  }
  if (text.empty() && groups == 1 && (separator == "," || separator == ".")) {
    return {0, "is ambiguous, as the mark may be a decimal or a thousands one; write digits only"};
  }
  std::string_view fraction;
  if ((text.starts_with('.') || text.starts_with(',')) && text.substr(0, 1) != separator) {
    text.remove_prefix(1);
    fraction = take_digits(text);
  }
  if (text.starts_with('e') || text.starts_with('E')) {
    const WholeNumber exponent = from_digits(text.substr(text.substr(1, 1) == "+" ? 2 : 1), 10);
    if (exponent.fault != nullptr) {
      return kMalformed;
    }
    if (exponent.value > fraction.size()) {
      return {0, "may have been rounded to fit its exponent; write all its digits"};
    }
    digits += fraction.substr(0, exponent.value);
    fraction.remove_prefix(exponent.value);
    text = {};
  }
  const bool whole = text.empty() && fraction.find_first_not_of('0') == std::string_view::npos;
  return whole ? from_digits(digits, 10) : kMalformed;
}

size_t minus_length(std::string_view text) {
  for (const auto minus : {"-"sv, "\u2212"sv}) {
    if (text.starts_with(minus) && text.find_first_of(kDigits) == minus.size()) {
      return minus.size();
    }
  }
  return 0;
}

}  // namespace

WholeNumber parse_whole_number(std::string_view text) {
  if (const WholeNumber plain = from_digits(text, 10); plain.fault == nullptr) {
    return plain;
  }
  if (text.starts_with("0x") || text.starts_with("0X")) {
    return from_digits(text.substr(2), 16);
  }
  if (minus_length(text) != 0) {
    return {0, "is negative"};
  }
  return from_decorated(text.substr(text.starts_with('+') ? 1 : 0));
}

SignedNumber parse_signed_number(std::string_view text) {
  const size_t minus = minus_length(text);
  const WholeNumber magnitude = parse_whole_number(text.substr(minus));
  if (magnitude.value > uint64_t{INT64_MAX} + uint64_t{minus != 0}) {
    return {0, "overflows 63 bits"};
  }
  return {static_cast<int64_t>(minus != 0 ? -magnitude.value : magnitude.value), magnitude.fault};
}

}  // namespace millpond::formats
