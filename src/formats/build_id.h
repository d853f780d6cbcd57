#pragma once

#include <link.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>

namespace millpond::formats {

/// The build id among the notes of an ELF segment, or "". The prefix keeps a spreadsheet from
/// taking the digits for a number.
inline std::string find_build_id(std::string_view notes, size_t segment_alignment) {
  const size_t alignment = segment_alignment == 8 ? 8 : 4;
  const auto padded = [&](size_t size) { return (size + alignment - 1) / alignment * alignment; };
  for (ElfW(Nhdr) note{}; notes.size() >= sizeof note;) {
    std::memcpy(&note, notes.data(), sizeof note);
    const size_t start = padded(sizeof note + note.n_namesz);
    if (start + note.n_descsz > notes.size()) {
      break;
    }
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note).starts_with("GNU")) {
      constexpr std::string_view kDigits = "0123456789abcdef";
      std::string id = "gnu:";
      for (const char letter : notes.substr(start, note.n_descsz)) {
        const auto byte = static_cast<unsigned char>(letter);
        id.append({kDigits[byte / 16], kDigits[byte % 16]});
      }
      return id;
    }
    notes.remove_prefix(std::min(padded(start + note.n_descsz), notes.size()));
  }
  return "";
}

}  // namespace millpond::formats
