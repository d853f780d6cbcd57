#include "formats/plan_writer.h"

#include "formats/csv_text.h"
#include "formats/gaps.h"
#include "formats/text_file.h"

namespace millpond::formats {

PlanWriter::PlanWriter(const CsvReader& csv, bool several_memories, PlanTable& table)
    : csv_(csv), table_(table), inclusive_(is_inclusive(csv)) {
  layout_.assign(csv_.header().size(), kUnknown);
  for (uint8_t column = 0; column < kUnknown; ++column) {
    if (csv_.has(column)) {
      layout_[csv_.place(column)] = ProblemColumn{column};
    } else if (column == kOffset || (column == kMemory && several_memories)) {
      layout_.push_back(ProblemColumn{column});
    }
  }
  std::string& text = table_.text();
  for (size_t place = 0; place < layout_.size(); ++place) {
    const ProblemColumn column = layout_[place];
    append_text(text, column == kUnknown ? unguarded(csv_.header()[place]) : csv_.name(column));
    text += ',';
  }
  text.back() = '\n';
}

// Numbers are written anew, and defaults in full, as MiniMalloc reads only plain digits.
void PlanWriter::add_row(const PlanBuffer& buffer, size_t index) {
  std::string& text = table_.text();
  for (size_t place = 0; place < layout_.size(); ++place) {
    switch (layout_[place]) {
      case kLower:
        append_number(text, buffer.lower);
        break;
      case kUpper:
        append_number(text, buffer.upper - int64_t{inclusive_});
        break;
      case kSize:
        append_number(text, buffer.size);
        break;
      case kAlignment:
        append_number(text, buffer.alignment);
        break;
      case kHint:
        append_number(text, buffer.hint ? static_cast<int64_t>(*buffer.hint) : -1);
        break;
      case kGaps:
        append_text(text, gaps_text(buffer.gaps, inclusive_));
        break;
      case kWeight:
        append_number(text, buffer.weight);
        break;
      case kAliasOffset:
        text += buffer.alias ? std::to_string(buffer.alias->offset) : "";
        break;
      case kMemory:
        table_.add_blank(PlanTable::Blank::Memory, index);
        break;
      case kOffset:
        table_.add_blank(PlanTable::Blank::Offset, index);
        break;
      default:
        append_text(text, place < csv_.fields().size() ? unguarded(csv_.fields()[place]) : "");
    }
    text += ',';
  }
  text.back() = '\n';
  // Short rows under a wide header grow many times over.
  if (text.size() > kMaxFileBytes) {
    csv_.refuse("the plan would be larger than the limit of " +
                std::to_string(kMaxFileBytes >> 30) + " GiB");
  }
}

}  // namespace millpond::formats
