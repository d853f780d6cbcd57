#include "formats/likeness.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <sstream>
#include <string>

namespace millpond::formats {
namespace {

constexpr size_t kShortestWord = 3;
constexpr size_t kLongestField = 64;
/// These leave a name its meaning.
constexpr std::array<std::string_view, 14> kIdleWords{"b",        "byte",  "bytes", "id", "idx",
                                                      "in",       "index", "min",   "ms", "name",
                                                      "required", "s",     "space", "us"};

// A letter that is changed, dropped or added, or two that changed places; but not the first.
// Neither word starts with the other.
bool is_one_slip_apart(std::string_view a, std::string_view b) {
  const auto same = static_cast<size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
  a.remove_prefix(same);
  b.remove_prefix(same);
  const bool swapped =
      a.size() > 1 && b.size() > 1 && a[0] == b[1] && a[1] == b[0] && a.substr(2) == b.substr(2);
  return same != 0 &&
         (swapped || a.substr(1) == b.substr(1) || a.substr(1) == b || a == b.substr(1));
}

// As "algn" is of "alignment".
bool is_abbreviation(std::string_view word, std::string_view whole) {
  size_t matched = 0;
  for (const char letter : whole) {
    matched += matched < word.size() && word[matched] == letter ? 1U : 0U;
  }
  return word.size() > kShortestWord && word[0] == whole[0] && matched == word.size();
}

}  // namespace

bool resembles(std::string_view field, std::string_view name) {
  const std::string_view stem = name.substr(0, name.find('_'));
  std::string letters;
  for (const char c : field.substr(0, kLongestField)) {
    const auto byte = static_cast<unsigned char>(c);
    letters += std::isalpha(byte) != 0 ? static_cast<char>(std::tolower(byte)) : ' ';
  }
  std::istringstream words(letters);
  bool is_like = false;
  for (std::string word; words >> word;) {
    if (word.size() >= kShortestWord &&
        (stem.starts_with(word) || word.starts_with(stem) || is_one_slip_apart(word, stem) ||
         is_abbreviation(word, stem))) {
      is_like = true;
    } else if (std::ranges::count(kIdleWords, word) == 0 && !name.ends_with(word)) {
      return false;
    }
  }
  return is_like;
}

}  // namespace millpond::formats
