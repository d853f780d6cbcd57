#pragma once

#include <cstdint>
#include <string_view>

namespace millpond::formats {

struct WholeNumber {
  uint64_t value = 0;
  /// Null, or what is wrong, worded to follow the quoted text: "is negative".
  const char* fault = nullptr;
};

/// Reads a number from 0 to 2^64 - 1: "4096", "0x1000", "4096.0", "4.096E+03", "4 096" or
/// "1,048,576". Refuses "4,096" and "4.096", which mean different numbers in different countries,
/// and "4.1E+03", which has lost digits.
WholeNumber parse_whole_number(std::string_view text);

struct SignedNumber {
  int64_t value = 0;
  const char* fault = nullptr;
};

/// The same forms with an optional minus, from -2^63 to 2^63 - 1.
SignedNumber parse_signed_number(std::string_view text);

}  // namespace millpond::formats
