// Writes the report as JSON inside the page. A tree of JSON values would take gigabytes at the
// limit, and could not hold names that are not UTF-8.

#include <algorithm>
#include <string_view>

#include "cli/report/report.h"
#include "formats/csv_text.h"
#include "page_text.h"

namespace millpond::cli {
namespace {

using formats::append_number;

constexpr size_t kMaxNameBytes = 256;

// One character for each byte, which the page decodes. Nothing that HTML or JSON gives a meaning
// to is left bare.
void append_bytes(std::string& out, std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  out += '"';
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < ' ' || byte > '~' || letter == '"' || letter == '\\' || letter == '<') {
      out.append("\\u00").append({kDigits[byte / 16], kDigits[byte % 16]});
    } else {
      out += letter;
    }
  }
  out += '"';
}

void append_name(std::string& out, const std::string& name) {
  if (name.size() <= kMaxNameBytes) {
    append_bytes(out, name);
    return;
  }
  size_t kept = kMaxNameBytes;
  const auto splits_a_character = [&] { return (name[kept] & 0xC0) == 0x80; };
  while (kept > kMaxNameBytes - 3 && splits_a_character()) {
    --kept;
  }
  append_bytes(out, name.substr(0, kept) + "\u2026");
}

// The end of a path says most.
void append_path(std::string& out, const std::string& path) {
  size_t start = path.size() - std::min(path.size(), kMaxNameBytes);
  for (int left = 3; left > 0 && start > 0 && (path[start] & 0xC0) == 0x80; --left) {
    ++start;
  }
  append_bytes(out, (start > 0 ? "\u2026" : "") + path.substr(start));
}

void append_key(std::string& out, const char* key) {
  out.append(out.back() == '{' ? "\"" : ",\n\"").append(key).append("\":");
}

template <typename Item, typename Append>
void append_list(std::string& out, const char* key, const std::vector<Item>& items, Append append) {
  append_key(out, key);
  out += '[';
  for (const Item& item : items) {
    out += &item == items.data() ? "" : ",";
    append(out, item);
  }
  out += ']';
}

// Differences between neighbours are far shorter than the values.
void append_changes(std::string& out, const char* key, const std::vector<size_t>& values) {
  size_t last = 0;
  append_list(out, key, values, [&](std::string& text, size_t value) {
    append_number(text, static_cast<int64_t>(value - last));
    last = value;
  });
}

// The browser's numbers hold 53 bits.
void append_time(std::string& out, int64_t time) {
  constexpr int64_t kExact = int64_t{1} << 53;
  if (time > -kExact && time < kExact) {
    append_number(out, time);
  } else {
    append_bytes(out, std::to_string(time));
  }
}

void append_object(std::string& out, std::initializer_list<std::pair<const char*, size_t>> fields) {
  out += '{';
  for (const auto& [key, value] : fields) {
    append_key(out, key);
    append_number(out, value);
  }
  out += '}';
}

template <typename Item, typename Field>
void append_column(std::string& out, const char* key, const std::vector<Item>& items, Field field) {
  append_list(out, key, items, [&](std::string& text, const Item& item) {
    append_number(text, static_cast<size_t>(item.*field));
  });
}

void append_area(std::string& out, const Area& area) {
  append_object(
      out,
      {{"begin", area.begin}, {"end", area.end}, {"offset", area.offset}, {"size", area.size}});
}

void append_refusal(std::string& out, const Refusal& refusal) {
  append_object(out, {{"step", refusal.step},
                      {"size", refusal.size},
                      {"stack", refusal.stack},
                      {"served", refusal.was_served}});
}

void append_growth(std::string& out, const Growth& growth) {
  append_object(out, {{"end", growth.end},
                      {"stack", growth.stack},
                      {"gained", growth.gained_bytes},
                      {"blocks", growth.blocks}});
}

void append_sources(std::string& out, const Sources& sources) {
  append_key(out, "sources");
  out += '{';
  append_list(out, "files", sources.frames,
              [](std::string& text, const SourceFrame& frame) { append_path(text, frame.file); });
  append_list(out, "functions", sources.frames, [](std::string& text, const SourceFrame& frame) {
    append_name(text, frame.function);
  });
  append_column(out, "lines", sources.frames, &SourceFrame::line);
  append_column(out, "libraries", sources.frames, &SourceFrame::is_library);
  append_column(out, "callers", sources.stacks, &SourceStack::caller);
  append_column(out, "frames", sources.stacks, &SourceStack::frame);
  append_column(out, "blamed", sources.stacks, &SourceStack::blamed);
  out += '}';
}

void append_blocks(std::string& out, const std::vector<Block>& blocks) {
  append_list(out, "names", blocks,
              [](std::string& text, const Block& block) { append_name(text, block.name); });
  const auto column = [&](const char* key, auto field) { append_column(out, key, blocks, field); };
  column("lines", &Block::line);
  column("begins", &Block::begin);
  column("ends", &Block::end);
  column("offsets", &Block::offset);
  column("sizes", &Block::size);
  column("streams", &Block::stream);
  column("tags", &Block::tag);
  column("stacks", &Block::stack);

  // Few blocks have these, so they are objects with the block's index as the key.
  std::string parents = "{";
  std::string parts = "{";
  for (size_t index = 0; index < blocks.size(); ++index) {
    const Block& block = blocks[index];
    if (block.parent) {
      append_key(parents, std::to_string(index).c_str());
      append_number(parents, *block.parent);
    }
    if (block.parts) {
      append_list(parts, std::to_string(index).c_str(), *block.parts, append_area);
    }
  }
  out += ",\"parents\":" + parents + "},\"parts\":" + parts + '}';
}

void append_picture(std::string& out, const Picture& picture) {
  out += "{\"name\":";
  append_name(out, picture.name);
  for (const auto& [key, value] : {std::pair{"height", picture.height},
                                   {"viewsOffset", picture.views_offset},
                                   {"lowerBound", picture.lower_bound}}) {
    append_key(out, key);
    append_number(out, value);
  }
  append_changes(out, "live", picture.live);
  append_changes(out, "reserved", picture.reserved);
  append_list(out, "times", picture.times, append_time);
  append_blocks(out, picture.blocks);
  out += '}';
}

}  // namespace

std::string write_page(const Report& report) {
  std::string out(kPageBeforeData);
  out += report.is_trace ? R"({"isTrace":true,"title":)" : R"({"isTrace":false,"title":)";
  append_name(out, report.title);
  append_list(out, "warnings", report.warnings, append_bytes);
  append_list(out, "streams", report.streams, append_name);
  append_list(out, "tags", report.tags, append_name);
  append_list(out, "pictures", report.pictures, append_picture);
  append_list(out, "refusals", report.refusals, append_refusal);
  append_list(out, "growth", report.growth, append_growth);
  append_sources(out, report.sources);
  out += '}';
  out += kPageAfterData;
  return out;
}

}  // namespace millpond::cli
