#include "formats/text_file.h"

#include <strings.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <system_error>

#include "formats/input_error.h"

namespace millpond::formats {
namespace {

using namespace std::string_view_literals;

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

[[noreturn]] void refuse_unreadable() {
  throw InputError("cannot read the file: " + std::generic_category().message(errno));
}

void check_size(size_t bytes) {
  if (bytes > kMaxFileBytes) {
    throw InputError("the file is larger than the limit of " + std::to_string(kMaxFileBytes >> 30) +
                     " GiB");
  }
}

void append_utf8(std::string& text, uint32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  constexpr std::array kLeads{0xC0U, 0xE0U, 0xF0U};
  size_t trailing = 1 + size_t{code >= 0x800} + size_t{code >= 0x10000};
  text += static_cast<char>(kLeads[trailing - 1] | (code >> (6 * trailing)));
  while (trailing-- > 0) {
    text += static_cast<char>(0x80U | ((code >> (6 * trailing)) & 0x3FU));
  }
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](size_t at) {
    const uint32_t first = static_cast<unsigned char>(bytes[at]);
    const uint32_t second = static_cast<unsigned char>(bytes[at + 1]);
    return big_endian ? (first << 8) | second : (second << 8) | first;
  };
  std::string text;
  text.reserve(bytes.size() / 2);
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    uint32_t code = unit(at);
    if ((code & 0xFC00) == 0xD800 && at + 3 < bytes.size() && (unit(at + 2) & 0xFC00) == 0xDC00) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10) + (unit(at) & 0x3FF);
    }
    append_utf8(text, code);
  }
  if (bytes.size() % 2 != 0) {
    throw InputError("the file is not text, or is UTF-16 that was cut short");
  }
  return text;
}

void unify_line_ends(std::string& text) {
  size_t kept = std::min(text.find('\r'), text.size());
  for (size_t at = kept; at < text.size(); ++at) {
    if (text[at] != '\r') {
      text[kept++] = text[at];
    } else if (text[at + 1] != '\n') {
      text[kept++] = '\n';
    }
  }
  text.resize(kept);
}

size_t blank_length(std::string_view text, bool at_end) {
  if (text.empty()) {
    return 0;
  }
  const char edge = at_end ? text.back() : text.front();
  if (static_cast<unsigned char>(edge) < 0x80) {
    return edge == ' ' || edge == '\t' ? 1 : 0;
  }
  for (const std::string_view blank : {"\u00A0"sv, "\u200B"sv, "\u202F"sv, "\uFEFF"sv}) {
    if (at_end ? text.ends_with(blank) : text.starts_with(blank)) {
      return blank.size();
    }
  }
  return 0;
}

}  // namespace

std::string read_file(const std::string& path) {
  const std::unique_ptr<std::FILE, CloseFile> file(std::fopen(path.c_str(), "rb"));
  struct stat status {};
  if (!file || fstat(fileno(file.get()), &status) != 0) {
    refuse_unreadable();
  }
  std::string bytes;
  check_size(static_cast<size_t>(status.st_size));
  bytes.reserve(static_cast<size_t>(status.st_size));

  std::array<char, size_t{1} << 16> chunk{};
  while (std::feof(file.get()) == 0) {
    const size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get());
    if (std::ferror(file.get()) != 0) {
      refuse_unreadable();
    }
    check_size(bytes.size() + count);  // A pipe has no size to check beforehand.
    bytes.append(chunk.data(), count);
  }
  return bytes;
}

std::string decode_text(std::string bytes) {
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("\x1F\x8B")) {
    throw InputError("the file is a workbook or is compressed; save or unpack it as CSV");
  }
  // With no byte order mark, UTF-16 shows by the zero half of its first character.
  if (bytes.starts_with("\xFE\xFF") || bytes.starts_with('\0')) {
    bytes = from_utf16(bytes, true);
  } else if (bytes.starts_with("\xFF\xFE") || (bytes.size() > 1 && bytes[1] == '\0')) {
    bytes = from_utf16(bytes, false);
  }
  if (constexpr auto kMark = "\uFEFF"sv; bytes.starts_with(kMark)) {
    bytes.erase(0, kMark.size());
  }
  if (bytes.ends_with('\x1A')) {  // The end-of-file mark that Windows' `copy` appends.
    bytes.pop_back();
  }
  unify_line_ends(bytes);
  if (const size_t zero = bytes.find('\0'); zero != std::string::npos) {
    const auto lines_before = std::count(bytes.data(), bytes.data() + zero, '\n');
    throw InputError(static_cast<size_t>(lines_before) + 1, "binary data, where CSV was expected");
  }
  return bytes;
}

std::string_view strip_blanks(std::string_view text) {
  while (const size_t length = blank_length(text, false)) {
    text.remove_prefix(length);
  }
  while (const size_t length = blank_length(text, true)) {
    text.remove_suffix(length);
  }
  return text;
}

bool spells(std::string_view text, std::string_view word) {
  return text.size() == word.size() && strncasecmp(text.data(), word.data(), word.size()) == 0;
}

}  // namespace millpond::formats
