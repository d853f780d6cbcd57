#include "formats/stack_reader.h"

#include <utility>

#include "formats/csv_text.h"
#include "formats/text_file.h"

namespace millpond::formats {
namespace {

enum StackColumn : uint8_t { kStack, kFrame, kFile, kLine, kFunction, kCodeOffset, kBuildId };

}  // namespace

std::vector<CsvColumn> StackReader::columns() {
  return {{{"stack"}, false},    {{"frame"}, false},  {{"file"}, false},    {{"line"}, false},
          {{"function"}, false}, {{"offset"}, false}, {{"build_id"}, false}};
}

bool StackReader::defines(std::string_view action) {
  return spells(action, "frame") || spells(action, "stack");
}

void StackReader::add_row(std::string_view action) {
  if (spells(action, "frame")) {
    define(frame_ids_, frames_.size());
    frames_.push_back(read_frame());
  } else {
    // Read before it is defined, so that no stack can be its own caller.
    stacks_.push_back({stack_of_row(), look_up(frame_ids_, first_column_ + kFrame)});
    define(stack_ids_, stacks_.size() - 1);
  }
}

uint32_t StackReader::stack_of_row() const {
  const size_t column = first_column_ + kStack;
  return csv_.field(column).empty() ? 0 : look_up(stack_ids_, column);
}

void StackReader::finish(TraceDetails& details) && {
  details.frames = std::move(frames_);
  details.stacks = std::move(stacks_);
}

Frame StackReader::read_frame() const {
  const auto field = [&](StackColumn column) { return csv_.field(first_column_ + column); };
  Frame frame{.file = unescaped(field(kFile)),
              .function = unescaped(field(kFunction)),
              .build_id = std::string(field(kBuildId))};
  const uint64_t line = field(kLine).empty() ? 0 : csv_.number(first_column_ + kLine);
  if (line > UINT32_MAX) {
    csv_.refuse_field(first_column_ + kLine, "does not fit in 32 bits");
  }
  frame.line = static_cast<uint32_t>(line);
  if (!field(kCodeOffset).empty()) {
    frame.offset = csv_.number(first_column_ + kCodeOffset);
  }
  return frame;
}

void StackReader::define(Ids& ids, size_t index) const {
  if (!ids.try_emplace(csv_.number(id_column_), static_cast<uint32_t>(index)).second) {
    csv_.refuse_field(id_column_, "is defined twice");
  }
}

uint32_t StackReader::look_up(const Ids& ids, size_t column) const {
  const auto found = ids.find(csv_.number(column));
  if (found == ids.end()) {
    csv_.refuse_field(column, "is not defined by any row above");
  }
  return found->second;
}

}  // namespace millpond::formats
