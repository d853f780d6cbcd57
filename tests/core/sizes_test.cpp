#include "core/sizes.h"

#include <gtest/gtest.h>

#include <cstdint>

namespace millpond::test {
namespace {

TEST(ParseSize, ReadsBytesUnitsAndFractions) {
  const std::initializer_list<std::pair<const char*, size_t>> cases{
      {"0", 0},
      {"4096", 4096},
      {"12 B", 12},
      {"3k", 3 * kKiB},
      {"512MiB", 512 * kMiB},
      {" 2 gib\n", 2 * kGiB},
      {"1TiB", kGiB * kKiB},
      {"2GB", 2'000'000'000},
      {"1.5 GiB", 1536 * kMiB},
      {"0.001KB", 1},
      {"0.9999999999999999999999KiB", 1023},
      {"18446744073709551615", SIZE_MAX}};
  for (const auto& [text, bytes] : cases) {
    EXPECT_EQ(parse_size(text), bytes) << text;
  }
}

TEST(ParseSize, RefusesWhatIsNoSizeOrOverflows) {
  for (const char* text :
       {"", " ", "MiB", "-1", "+1", "1.5", "1.024B", "1e3", "0x10", "1 2", "1XB", "1MiBs", "1Mi",
        "1.2.3G", "18446744073709551616", "16777216TiB", "18446744073709551.999KB"}) {
    EXPECT_FALSE(parse_size(text).has_value()) << text;
  }
}

TEST(SizeText, PicksTheLargestUnit) {
  EXPECT_STREQ(SizeText(1023).c_str(), "1023 B");
  EXPECT_STREQ(SizeText(kKiB).c_str(), "1.00 KiB");
  EXPECT_STREQ(SizeText(1536 * kMiB).c_str(), "1.50 GiB");
  EXPECT_STREQ(SizeText(SIZE_MAX).c_str(), "16.00 EiB");
}

}  // namespace
}  // namespace millpond::test
