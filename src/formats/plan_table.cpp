#include "formats/plan_table.h"

#include "formats/csv_text.h"

namespace millpond::formats {

std::string PlanTable::filled(const PlanProblem& problem, const Plan& plan) const {
  constexpr size_t kUsualWidth = 12;
  std::string text;
  text.reserve(text_.size() + kUsualWidth * blanks_.size());
  size_t copied = 0;
  for (const auto& [at, buffer, kind] : blanks_) {
    text.append(text_, copied, at - copied);
    copied = at;
    const PlanPlacement& placement = plan.placements[buffer];
    if (kind == Blank::Offset) {
      append_number(text, placement.offset);
    } else if (!problem.memories.empty()) {
      append_text(text, problem.memories[placement.memory].name);
    }
  }
  text.append(text_, copied);
  return text;
}

}  // namespace millpond::formats
