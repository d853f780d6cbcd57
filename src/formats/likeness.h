#pragma once

#include <string_view>

namespace millpond::formats {

/// Whether `field` was probably meant as `name`: it is the name's first word, shortened, lengthened
/// or with one letter wrong, and perhaps with a word such as "bytes" or "id".
bool resembles(std::string_view field, std::string_view name);

}  // namespace millpond::formats
