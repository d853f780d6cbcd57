#include "cli/report/findings.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "core/sizes.h"
#include "formats/text_file.h"

namespace millpond::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kMostPrinted = 5;
constexpr size_t kMostListed = 100;

/// The length of the UTF-8 character that `text` starts with, or 0 if that is faulty, or could
/// control a terminal or reorder its text.
size_t harmless_length(std::string_view text) {
  const auto [code, length] = formats::first_character(text);
  const auto is_in = [code = code](char32_t low, char32_t high) {
    return code >= low && code <= high;
  };
  const bool harms = is_in(0x7F, 0x9F) || is_in(0x200B, 0x200F) || is_in(0x2028, 0x202E) ||
                     is_in(0x2060, 0x206F) || code == 0x61C;
  return is_in(' ', 0x10FFFF) && !harms ? length : 0;
}

std::string printable(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string out;
  while (!text.empty()) {
    const size_t length = harmless_length(text);
    if (const auto byte = static_cast<unsigned char>(text.front()); length == 0) {
      out.append({'\\', 'x', kDigits[byte / 16], kDigits[byte % 16]});
    }
    out += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return out;
}

std::string place_of(const SourceFrame& frame) {
  return frame.file + (frame.line != 0 ? ':' + std::to_string(frame.line) : "");
}

// The blamed line may be a helper's, and the fault its caller's.
std::string users_callers(const Sources& sources, uint32_t stack) {
  constexpr size_t kMostCallers = 2;
  const std::string blamed = place_of(sources.frames[sources.stacks[stack].blamed]);
  std::string text;
  bool is_outside = false;
  for (size_t count = 0; stack != 0 && count < kMostCallers; stack = sources.stacks[stack].caller) {
    const SourceFrame& frame = sources.frames[sources.stacks[stack].frame];
    const std::string place = place_of(frame);
    if (is_outside && !frame.is_library && frame.line != 0) {
      text += ", from " + place.substr(place.rfind('/') + 1);
      ++count;
    }
    is_outside |= place == blamed;
  }
  return text;
}

/// One of the lists, as rows of text and as JSON.
class List {
 public:
  List(Output& output, const char* key, std::string label)
      : text_(output.text), json_(output.json[key] = Json::array()), label_(std::move(label)) {}

  [[nodiscard]] bool prints_more() const { return json_.size() < kMostPrinted; }

  void add(const SourceFrame& frame, const std::string& amount, Json figures,
           const std::string& callers = "") {
    constexpr size_t kLabelWidth = 15;
    constexpr size_t kLongestFunction = 80;
    if (prints_more()) {
      std::string place = place_of(frame);
      place += (place.empty() || frame.function.empty() ? "" : " in ") +
               frame.function.substr(0, kLongestFunction);
      label_.resize(kLabelWidth, ' ');
      text_ += std::exchange(label_, "") + amount + (place.empty() ? "" : ", at ") +
               printable(place + callers) + '\n';
    }
    if (json_.size() < kMostListed) {
      figures.update({{"file", printable(frame.file)},
                      {"line", frame.line},
                      {"function", printable(frame.function)}});
      json_.push_back(std::move(figures));
    }
  }

 private:
  std::string& text_;
  Json& json_;
  std::string label_;
};

std::string size_text(size_t bytes) { return SizeText(bytes).c_str(); }

void add_peak_lines(const Report& report, List list) {
  const Picture& pool = report.pictures.front();
  const auto peak = static_cast<size_t>(std::ranges::max_element(pool.live) - pool.live.begin());
  std::map<uint32_t, size_t> totals;
  for (const Block& block : pool.blocks) {
    if (block.begin <= peak && peak < block.end) {
      totals[report.sources.stacks[block.stack].blamed] += block.size;
    }
  }
  std::vector<std::pair<uint32_t, size_t>> lines(totals.begin(), totals.end());
  std::ranges::stable_sort(lines, std::greater(), &std::pair<uint32_t, size_t>::second);
  for (const auto& [frame, bytes] : lines) {
    list.add(report.sources.frames[frame], size_text(bytes) + (frame == 0 ? ", with no stack" : ""),
             {{"live_bytes", bytes}});
  }
}

}  // namespace

void add_findings(const Report& report, Output& output) {
  const auto blamed = [&](uint32_t stack) -> const SourceFrame& {
    return report.sources.frames[report.sources.stacks[stack].blamed];
  };
  if (!report.refusals.empty()) {
    List list(output, "refusals", "refused");
    for (const Refusal& refusal : report.refusals) {
      list.add(blamed(refusal.stack),
               size_text(refusal.size) + (refusal.was_served ? " until a retry" : ""),
               {{"size_bytes", refusal.size}, {"served_on_retry", refusal.was_served}});
    }
  }
  if (report.sources.has_stacks()) {
    List list(output, "growing_lines", "keeps growing");
    for (const Growth& growth : report.growth) {
      list.add(blamed(growth.stack), "by " + size_text(growth.gained_bytes),
               {{"gained_bytes", growth.gained_bytes}, {"live_bytes", growth.live_bytes}},
               list.prints_more() ? users_callers(report.sources, growth.stack) : "");
    }
    output.text += report.growth.empty() ? "keeps growing  no line\n" : "";
    add_peak_lines(report, {output, "peak_lines", "at the peak"});
  }
}

}  // namespace millpond::cli
