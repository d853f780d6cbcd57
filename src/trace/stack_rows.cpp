#include "trace/stack_rows.h"

#include "formats/csv_text.h"

namespace millpond::trace {

using formats::append_number;

uint32_t StackRows::number_of_frame(FrameId id, std::string& rows) {
  const auto [entry, is_new] = frames_.try_emplace(id, static_cast<uint32_t>(frames_.size() + 1));
  if (is_new) {
    const formats::Frame& frame = StackTable::instance().frame(id);
    append_number(rows += "frame,", entry->second);
    formats::append_escaped(rows += ",,,,,,,,", frame.file);
    rows += ',';
    if (frame.line != 0) {
      append_number(rows, frame.line);
    }
    formats::append_escaped(rows += ',', frame.function);
    if (frame.offset) {
      append_number(rows += ',', *frame.offset);
      rows += ',' + frame.build_id;
    }
    rows += '\n';
  }
  return entry->second;
}

uint32_t StackRows::number_of(StackId stack, std::string& rows) {
  uint32_t& number = whole_stacks_[stack];
  if (number != 0) {
    return number;
  }
  const std::vector<FrameId>& frames = StackTable::instance().stack(stack);
  for (size_t depth = frames.size(); depth-- > 0;) {
    const uint32_t frame = number_of_frame(frames[depth], rows);
    const auto [entry, is_new] = stacks_.try_emplace(uint64_t{number} << 32 | frame,
                                                     static_cast<uint32_t>(stacks_.size() + 1));
    if (is_new) {
      append_number(rows += "stack,", entry->second);
      rows += ",,,,,,";
      if (number != 0) {
        append_number(rows, number);
      }
      append_number(rows += ',', frame);
      rows += '\n';
    }
    number = entry->second;
  }
  return number;
}

}  // namespace millpond::trace
