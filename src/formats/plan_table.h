#pragma once

#include <millpond/plan.h>

#include <cstdint>
#include <string>
#include <vector>

namespace millpond::formats {

/// The text of a plan file, made as the problem is read, with blanks for what the planner decides.
class PlanTable {
 public:
  enum class Blank : uint8_t { Memory, Offset };

  /// For appending to.
  std::string& text() { return text_; }

  /// Leaves a blank at the end of the text, for the buffer with that index.
  void add_blank(Blank kind, size_t buffer) {
    blanks_.push_back({text_.size(), static_cast<uint32_t>(buffer), kind});
  }

  /// The text with the blanks filled from a plan for the problem.
  [[nodiscard]] std::string filled(const PlanProblem& problem, const Plan& plan) const;

 private:
  struct Place {
    size_t at;
    uint32_t buffer;
    Blank kind;
  };

  std::string text_;
  std::vector<Place> blanks_;
};

}  // namespace millpond::formats
