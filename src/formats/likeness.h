#pragma once

#include <string_view>

namespace millpond::formats {

/// Whether a header's `field` was probably meant as the column `name`: one of its words is the
/// name's first word, shortened, lengthened or with one letter wrong.
bool resembles(std::string_view field, std::string_view name);

}  // namespace millpond::formats
