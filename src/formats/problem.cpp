#include "formats/problem.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>
#include <utility>

#include "formats/csv_reader.h"
#include "formats/csv_text.h"
#include "formats/gaps.h"
#include "formats/id_index.h"
#include "formats/likeness.h"
#include "formats/plan_writer.h"
#include "formats/problem_columns.h"
#include "formats/text_file.h"
#include "formats/trace.h"

namespace millpond::formats {
namespace {

// Counts before any buffer is made, as too many would take gigabytes to reach the limit.
void refuse_too_many_rows(const std::string& bytes, bool needs_offset) {
  const auto lines = std::max(std::count(bytes.begin(), bytes.end(), '\n'),
                              std::count(bytes.begin(), bytes.end(), '\r'));
  if (static_cast<size_t>(lines) <= kMaxPlanBuffers) {
    return;
  }
  CsvReader csv(bytes, problem_columns(needs_offset));
  for (size_t rows = 1; csv.next_row(); ++rows) {
    if (rows > kMaxPlanBuffers) {
      csv.refuse("more buffers than the limit of " + std::to_string(kMaxPlanBuffers));
    }
  }
}

class ProblemParser {
 public:
  ProblemParser(std::string bytes, std::vector<PlanMemory> memories, bool needs_offset)
      : csv_(std::move(bytes), problem_columns(needs_offset)),
        inclusive_(is_inclusive(csv_)),
        file_{{{}, std::move(memories)}},
        given_memories_(file_.problem.memories.size()) {
    for (const PlanMemory& memory : file_.problem.memories) {
      memory_indexes_.emplace(memory.name, static_cast<uint32_t>(memory_indexes_.size()));
    }
  }

  ProblemFile parse() && {
    PlanWriter writer(csv_, file_.problem.memories.size() > 1, file_.table);
    file_.problem.buffers.reserve(std::min(csv_.lines_left(), kMaxPlanBuffers));
    while (csv_.next_row()) {
      read_row(file_.problem.buffers.emplace_back());
      writer.add_row(file_.problem.buffers.back(), ids_.size() - 1);
    }
    resolve_ids();
    refuse_totals();
    csv_.add_warnings(file_.warnings);
    warn_of_memories();
    return std::move(file_);
  }

 private:
  [[nodiscard]] bool given(ProblemColumn column) const { return !csv_.field(column).empty(); }

  void read_row(PlanBuffer& buffer) {
    ids_.push_back(unguarded(csv_.text(kId)));
    lines_.push_back(static_cast<uint32_t>(csv_.line()));
    buffer.name = name_of_row(ids_.back(), csv_.line());
    buffer.lower = csv_.signed_number(kLower);
    if (__builtin_add_overflow(csv_.signed_number(kUpper), int64_t{inclusive_}, &buffer.upper)) {
      csv_.refuse_field(kUpper, "overflows 63 bits");
    }
    buffer.size = csv_.number(kSize);
    buffer.alignment = given(kAlignment) ? csv_.number(kAlignment) : 1;
    if (given(kHint) && csv_.signed_number(kHint) >= 0) {
      buffer.hint = static_cast<size_t>(csv_.signed_number(kHint));
    }
    if (const int64_t offset = given(kOffset) ? csv_.signed_number(kOffset) : -1; offset >= 0) {
      buffer.offset = static_cast<size_t>(offset);
    } else if (offset != -1) {
      csv_.refuse_field(kOffset, "is negative; for no offset, write nothing or -1");
    }
    read_gaps(buffer);
    buffer.weight = given(kWeight) ? read_weight() : 0;
    const size_t alias_offset = given(kAliasOffset) ? csv_.number(kAliasOffset) : 0;
    if (given(kAlias)) {
      buffer.alias = {0, alias_offset};
      parents_.emplace_back(ids_.size() - 1, unguarded(csv_.field(kAlias)));
    } else if (alias_offset != 0) {
      csv_.refuse_field(kAliasOffset, "is given with no alias");
    }
    if (given(kMemory)) {
      buffer.memory = read_memory();
    }
  }

  void read_gaps(PlanBuffer& buffer) {
    for (std::string_view rest = unguarded(csv_.field(kGaps)); !rest.empty();) {
      const std::string_view text = rest.substr(0, rest.find(' '));
      rest = strip_blanks(rest.substr(text.size()));
      const std::optional<PlanGap> gap = parse_gap(text, inclusive_);
      if (!gap) {
        csv_.refuse("gap " + shown(text) + " is not like 3-5 or 3-5@0:64, or overflows");
      }
      if (++gap_count_ > kMaxPlanBuffers) {
        csv_.refuse("more gaps than the limit of " + std::to_string(kMaxPlanBuffers));
      }
      buffer.gaps.push_back(*gap);
    }
  }

  [[nodiscard]] double read_weight() const {
    std::string text(csv_.field(kWeight));
    // A decimal comma, unless it could be a thousands one.
    if (const size_t comma = text.find(',');
        comma != std::string::npos && (text.size() != comma + 4 || text.starts_with("0,"))) {
      text[comma] = '.';
    }
    double weight = 0;
    const char* const last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data() + size_t{text[0] == '+'}, last, weight);
    if (end != last && end != text.data()) {
      return static_cast<double>(csv_.signed_number(kWeight));
    }
    if (error != std::errc{} || !std::isfinite(weight)) {
      csv_.refuse_field(kWeight, "is not a finite number");
    }
    return weight;
  }

  uint32_t read_memory() {
    const std::string_view name = unguarded(csv_.field(kMemory));
    if (const auto known = memory_indexes_.find(name); known != memory_indexes_.end()) {
      return known->second;
    }
    std::vector<PlanMemory>& memories = file_.problem.memories;
    if (memories.size() >= kMaxFileMemories) {
      csv_.refuse("more memories than the limit of " + std::to_string(kMaxFileMemories));
    }
    if (name.size() > kMaxMemoryNameBytes) {
      static_assert(kMaxMemoryNameBytes == 64);
      csv_.refuse_field(kMemory, "is longer than the limit of 64 bytes");
    }
    memories.push_back({.name = std::string(name)});
    return memory_indexes_.emplace(name, static_cast<uint32_t>(memories.size() - 1)).first->second;
  }

  void resolve_ids() {
    const IdIndex index(ids_);
    if (const std::optional<size_t> repeat = index.first_repeat()) {
      throw InputError(lines_[*repeat], "duplicate id " + shown(ids_[*repeat]) +
                                            ", first used on line " +
                                            std::to_string(lines_[*index.find(ids_[*repeat])]));
    }
    // In a plan, an alias has guards that the id in a first column lacks.
    std::map<std::string, size_t, std::less<>> guarded;
    for (size_t row = 0; row < ids_.size() && !parents_.empty(); ++row) {
      if (std::string id = with_inner_guards(ids_[row]); id != ids_[row]) {
        guarded.emplace(std::move(id), row);
      }
    }
    for (const auto& [buffer, id] : parents_) {
      std::optional<size_t> parent = index.find(id);
      if (const auto found = guarded.find(id); !parent && found != guarded.end()) {
        parent = found->second;
      }
      if (!parent) {
        throw InputError(lines_[buffer], "alias " + shown(id) + " is not the id of any buffer");
      }
      file_.problem.buffers[buffer].alias->parent = *parent;
    }
  }

  // A spreadsheet's row of sums is a well-formed buffer, and a large one.
  void refuse_totals() const {
    const std::vector<PlanBuffer>& buffers = file_.problem.buffers;
    if (buffers.size() < 3 || !spells(ids_.back(), "total")) {
      return;
    }
    size_t sizes = 0;
    uint64_t uppers = 0;
    for (size_t index = 0; index + 1 < buffers.size(); ++index) {
      sizes += buffers[index].size;
      uppers += static_cast<uint64_t>(buffers[index].upper - int64_t{inclusive_});
    }
    if (buffers.back().size == sizes &&
        static_cast<uint64_t>(buffers.back().upper - int64_t{inclusive_}) == uppers) {
      throw InputError(lines_.back(), "the row holds the sums of the others; remove or rename it");
    }
  }

  // A name that is not given makes a memory of any size, so a slip in one would lift a capacity.
  void warn_of_memories() {
    const std::vector<PlanMemory>& memories = file_.problem.memories;
    // The last counts the buffers that name none.
    std::vector<size_t> uses(memories.size() + 1);
    for (const PlanBuffer& buffer : file_.problem.buffers) {
      uses[buffer.memory.value_or(memories.size())] += buffer.memory || !buffer.alias ? 1 : 0;
    }
    const auto first_used = static_cast<size_t>(
        std::ranges::find_if(uses, [](size_t count) { return count != 0; }) - uses.begin());
    const bool has_more = memories.size() > given_memories_;
    for (size_t index = 0; index < memories.size(); ++index) {
      const std::string& name = memories[index].name;
      const std::span earlier(memories.data(), index);
      const auto twin = std::ranges::find_if(memories, [&](const PlanMemory& other) {
        return other.name != name && spells(other.name, name);
      });
      const auto like = std::ranges::find_if(earlier, [&](const PlanMemory& other) {
        const auto place = static_cast<size_t>(&other - memories.data());
        return place < given_memories_ && uses[place] != 0 && resembles(name, other.name);
      });
      if (twin != memories.end()) {
        if (&*twin < &memories[index]) {
          file_.warnings.push_back(shown(twin->name) + " and " + shown(name) +
                                   " are taken as two memories, as their letter case differs");
        }
      } else if (index >= given_memories_ && like != earlier.end()) {
        file_.warnings.push_back("the memory " + shown(name) + " is not " + shown(like->name) +
                                 ", and was not given, so it has no capacity");
      } else if (uses[index] == 0 && first_used < memories.size() &&
                 (has_more || uses.back() == 0)) {
        file_.warnings.push_back("no buffer names the memory " + shown(name) +
                                 "; the file names others, such as " +
                                 shown(memories[has_more ? given_memories_ : first_used].name));
      }
    }
  }

  CsvReader csv_;
  bool inclusive_;
  ProblemFile file_;
  size_t given_memories_;
  std::vector<std::string_view> ids_;
  std::vector<uint32_t> lines_;
  /// Each alias, with its parent's id.
  std::vector<std::pair<size_t, std::string_view>> parents_;
  std::map<std::string, uint32_t, std::less<>> memory_indexes_;
  size_t gap_count_ = 0;
};

ProblemFile parse_table(std::string bytes, std::vector<PlanMemory> memories, bool needs_offset) {
  refuse_too_many_rows(bytes, needs_offset);
  return ProblemParser(std::move(bytes), std::move(memories), needs_offset).parse();
}

}  // namespace

ProblemFile parse_problem(std::string bytes, std::vector<PlanMemory> memories) {
  if (is_trace(bytes)) {
    return parse_trace_as_problem(std::move(bytes), std::move(memories));
  }
  return parse_table(std::move(bytes), std::move(memories), false);
}

ProblemFile parse_plan(std::string bytes, std::vector<PlanMemory> memories) {
  return parse_table(std::move(bytes), std::move(memories), true);
}

}  // namespace millpond::formats
