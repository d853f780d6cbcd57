#include "formats/text_file.h"

#include <iconv.h>
#include <strings.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <system_error>
#include <utility>

#include "formats/input_error.h"

namespace millpond::formats {
namespace {

using namespace std::string_view_literals;

struct CloseFile {
  void operator()(std::FILE* file) const {
    if (file != stdin) {
      std::fclose(file);
    }
  }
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

// With no byte order mark, UTF-16 shows by the zero half of its first character.
const char* utf16_name(std::string_view bytes) {
  if (bytes.starts_with("\xFE\xFF") || bytes.starts_with('\0')) {
    return "UTF-16BE";
  }
  return bytes.starts_with("\xFF\xFE") || bytes.substr(0, 2).ends_with('\0') ? "UTF-16LE" : nullptr;
}

struct CloseConverter {
  void operator()(iconv_t converter) const { iconv_close(converter); }
};

auto open_converter(const char* to, const char* from) {
  iconv_t converter = iconv_open(to, from);
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    throw InputError(std::string("this system's iconv cannot read ") + from);
  }
  return std::unique_ptr<std::remove_pointer_t<iconv_t>, CloseConverter>(converter);
}

std::string to_utf8(std::string bytes, const char* encoding) {
  if (bytes.size() % 2 != 0) {
    throw InputError("the file is not text, or is UTF-16 that was cut short");
  }
  const auto converter = open_converter("UTF-8", encoding);
  std::string text(2 * bytes.size() + 1, '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t left = bytes.size();
  for (size_t room = text.size(); iconv(converter.get(), &in, &left, &out, &room) == SIZE_MAX;) {
    // Half of a pair has no UTF-8. Its bytes in hexadecimal keep two such ids apart.
    out += std::snprintf(out, room, "%02hhX%02hhX", in[0], in[1]);
    room -= 4;
    in += 2;
    left -= 2;
  }
  return {text.data(), out};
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
  const std::unique_ptr<std::FILE, CloseFile> file(path == "-" ? stdin
                                                               : std::fopen(path.c_str(), "rb"));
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
  if (const char* const encoding = utf16_name(bytes)) {
    bytes = to_utf8(std::move(bytes), encoding);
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

std::pair<char32_t, size_t> first_character(std::string_view text) {
  std::string start(text.substr(0, 4));
  wchar_t code = 0;
  char* in = start.data();
  char* out = reinterpret_cast<char*>(&code);
  size_t left = start.size();
  size_t room = sizeof(code);
  iconv(open_converter("WCHAR_T", "UTF-8").get(), &in, &left, &out, &room);
  return {static_cast<char32_t>(code), start.size() - left};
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
