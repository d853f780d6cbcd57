#include "formats/recording.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "formats/input_error.h"
#include "formats/text_file.h"

namespace millpond::formats {
namespace {

constexpr std::string_view kFirstLine = "# millpond trace ";
constexpr std::string_view kLastLine = "# end";
constexpr std::string_view kShortHistory = "# short history";
/// What a spreadsheet puts round a line with one field.
constexpr std::string_view kPadding = ",;|\t\" ";
constexpr size_t kMostTitleLines = 16;
constexpr size_t kMaxRowBytes = 1024;

std::string_view unpadded(std::string_view line) {
  for (size_t before = 0; before != line.size();) {
    before = line.size();
    line = strip_blanks(line);
    line.remove_prefix(std::min(line.find_first_not_of(kPadding), line.size()));
    line = line.substr(0, line.find_last_not_of(kPadding) + 1);
  }
  return line;
}

std::optional<std::string_view> version_of(std::string_view text) {
  for (size_t count = 0; count < kMostTitleLines && !text.empty(); ++count) {
    const std::string_view whole = text.substr(0, text.find('\n'));
    const std::string_view line = unpadded(whole.substr(0, kMaxRowBytes));
    if (spells(line.substr(0, kFirstLine.size()), kFirstLine)) {
      return line.substr(kFirstLine.size());
    }
    text.remove_prefix(std::min(whole.size() + 1, text.size()));
  }
  return std::nullopt;
}

bool has_last_line(std::string_view text) {
  while (!text.empty()) {
    const size_t start = text.rfind('\n') + 1;
    const std::string_view line = unpadded(text.substr(start, kMaxRowBytes));
    if (spells(line, kLastLine)) {
      return true;
    }
    if (!line.empty() && !line.starts_with('#')) {
      return false;
    }
    text = text.substr(0, start == 0 ? 0 : start - 1);
  }
  return false;
}

// After a crash, the part of a file that was never written may read as zeros.
void drop_unwritten(std::string& bytes) {
  const size_t zero = bytes.find('\0');
  if (zero != std::string::npos && version_of(std::string_view(bytes).substr(0, zero)) &&
      bytes.find(kLastLine, zero) == std::string::npos) {
    bytes.resize(zero);
  }
}

// A row is whole only with its line end, and a line end inside quotes is not that.
size_t end_of_whole_rows(std::string_view text) {
  size_t end = 0;
  bool quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    quoted ^= text[at] == '"';
    if (text[at] == '\n' && !quoted) {
      end = at + 1;
    }
  }
  // A quote left open further back is a fault for the reader to name, and no reason to lose rows.
  return text.size() - end <= kMaxRowBytes ? end : text.rfind('\n') + 1;
}

}  // namespace

TraceText open_trace_text(std::string bytes) {
  drop_unwritten(bytes);
  TraceText file{decode_text(std::move(bytes))};
  const std::optional<std::string_view> version = version_of(file.text);
  if (!version) {
    return file;
  }
  if (*version != "1" && *version != "2") {
    throw InputError("the trace is of version " + shown(*version) +
                     ", and this Millpond reads versions 1 and 2; use a later Millpond");
  }
  file.recorded = true;
  file.may_have_stacks = *version == "2";
  file.has_short_history =
      std::string_view(file.text).substr(0, kMaxRowBytes).find(kShortHistory) !=
      std::string_view::npos;
  file.cut_short = !has_last_line(file.text);
  if (file.cut_short) {
    file.text.resize(end_of_whole_rows(file.text));
    if (std::count(file.text.begin(), file.text.end(), '\n') < 3) {
      throw InputError("the recording was cut short before its first allocation");
    }
  }
  return file;
}

bool is_recording(std::string start) {
  drop_unwritten(start);
  try {
    return version_of(decode_text(std::move(start))).has_value();
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace millpond::formats
