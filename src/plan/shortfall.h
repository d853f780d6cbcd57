#pragma once

#include <span>
#include <string>

#include "plan/units.h"

namespace millpond::plan {

/// The time at which the most bytes of some units are live.
struct WorstMoment {
  int64_t time = 0;
  size_t bytes = 0;
};

WorstMoment worst_moment(const Units& all, std::span<const uint32_t> chosen);

/// Fails, naming the memory, by how much it falls short of `needed`, and the largest of the units
/// that are live at their worst moment. `proved` says whether `needed` is a bound or only the best
/// that was found.
Error does_not_fit(const PlanProblem& problem, const Units& all, std::span<const uint32_t> chosen,
                   const std::string& memory, size_t capacity, size_t needed, bool proved);

}  // namespace millpond::plan
