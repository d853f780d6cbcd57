#include "formats/trace_clock.h"

#include <algorithm>
#include <charconv>

#include "formats/input_error.h"
#include "formats/whole_number.h"

namespace millpond::formats {
namespace {

constexpr uint64_t kSecond = 1'000'000'000;
constexpr uint64_t kHour = 3600 * kSecond;
constexpr uint64_t kDay = 24 * kHour;

std::optional<uint64_t> parse_nanoseconds(std::string_view field) {
  if (const WholeNumber exact = parse_whole_number(field); exact.fault == nullptr) {
    return exact.value;
  }
  if (field.find_first_of("eE") == std::string_view::npos) {
    return std::nullopt;
  }
  std::string text(field);
  std::replace(text.begin(), text.end(), ',', '.');
  double value = -1;
  const char* const last = text.data() + text.size();
  const bool good = std::from_chars(text.data(), last, value).ptr == last;
  return good && value >= 0 && value < 0x1p64 ? std::optional(static_cast<uint64_t>(value))
                                              : std::nullopt;
}

std::optional<uint64_t> parse_time_of_day(std::string_view field) {
  const char* at = field.data();
  const char* const last = at + field.size();
  uint64_t seconds = 0;
  for (const unsigned limit : {24U, 60U, 61U}) {
    unsigned part = limit;
    at = std::from_chars(at, last, part).ptr;
    // Some versions of RMM put a colon before the fraction too.
    const std::string_view marks = limit == 61 ? ".,:" : ":";
    if (part >= limit || (at != last && marks.find(*at++) == std::string_view::npos)) {
      return std::nullopt;
    }
    seconds = seconds * 60 + part;
  }
  uint64_t time = seconds * kSecond;
  for (uint64_t unit = kSecond / 10; at != last; ++at, unit /= 10) {
    if (*at < '0' || *at > '9') {
      return std::nullopt;
    }
    time += unit * static_cast<uint64_t>(*at - '0');
  }
  return time % kDay;
}

}  // namespace

uint64_t TraceClock::read_nanoseconds() {
  now_ = std::max(now_, read(parse_nanoseconds).value_or(0));
  return now_;
}

uint64_t TraceClock::read_time_of_day() {
  if (const std::optional<uint64_t> time = read(parse_time_of_day)) {
    const uint64_t step = (*time + kDay - time_of_day_.value_or(*time)) % kDay;
    // Threads log a little out of order, and summer time ends by going back an hour.
    if (step < kDay - kHour) {
      now_ += std::min(step, UINT64_MAX - now_);
      time_of_day_ = time;
    }
  }
  return now_;
}

void TraceClock::add_warning(std::vector<std::string>& warnings) const {
  if (!fault_.empty()) {
    warnings.push_back(fault_);
  }
}

std::optional<uint64_t> TraceClock::read(std::optional<uint64_t> (*parse)(std::string_view)) {
  const std::string_view field = csv_.field(column_);
  if (field.empty() || !fault_.empty()) {
    return std::nullopt;
  }
  const std::optional<uint64_t> time = parse(field);
  has_read_ = true;
  if (!time) {
    fault_ = "line " + std::to_string(csv_.line()) + ": the time " + shown(field) +
             " cannot be read, so all times are ignored";
  }
  return time;
}

}  // namespace millpond::formats
