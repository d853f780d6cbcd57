#include "formats/gaps.h"

#include <charconv>

namespace millpond::formats {
namespace {

// Takes `mark`, and the number that follows it, from the front of `text`.
template <typename Number>
bool take(std::string_view& text, std::string_view mark, Number& number) {
  if (!text.starts_with(mark)) {
    return false;
  }
  const auto [end, error] =
      std::from_chars(text.data() + mark.size(), text.data() + text.size(), number);
  text.remove_prefix(static_cast<size_t>(end - text.data()));
  return error == std::errc{};
}

}  // namespace

std::optional<PlanGap> parse_gap(std::string_view text, bool inclusive) {
  PlanGap gap;
  const bool good =
      take(text, "", gap.lower) && take(text, "-", gap.upper) &&
      (text.empty() || (take(text, "@", gap.window_start) && take(text, ":", gap.window_end))) &&
      text.empty() && !__builtin_add_overflow(gap.upper, int64_t{inclusive}, &gap.upper);
  return good ? std::optional(gap) : std::nullopt;
}

std::string gaps_text(const std::vector<PlanGap>& gaps, bool inclusive) {
  std::string text;
  for (const PlanGap& gap : gaps) {
    text.append(text.empty() ? "" : " ").append(std::to_string(gap.lower));
    text.append("-").append(std::to_string(gap.upper - int64_t{inclusive}));
    if (gap.window_start != 0 || gap.window_end != 0) {
      text.append("@").append(std::to_string(gap.window_start));
      text.append(":").append(std::to_string(gap.window_end));
    }
  }
  return text;
}

}  // namespace millpond::formats
