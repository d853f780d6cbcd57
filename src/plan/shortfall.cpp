#include "plan/shortfall.h"

#include <algorithm>

#include "core/failure.h"
#include "core/sizes.h"
#include "plan/validate.h"

namespace millpond::plan {

WorstMoment worst_moment(const Units& all, std::span<const uint32_t> chosen) {
  std::vector<std::pair<int64_t, Bytes>> changes;
  for (const uint32_t unit : chosen) {
    for (const Patch& patch : all.patches_of(all.units[unit])) {
      changes.emplace_back(patch.lower, patch.high - patch.low);
      changes.emplace_back(patch.upper, patch.low - patch.high);
    }
  }
  std::sort(changes.begin(), changes.end());
  WorstMoment worst;
  Bytes load = 0;
  for (const auto& [time, change] : changes) {
    if (const auto bytes = static_cast<size_t>(load += change); bytes > worst.bytes) {
      worst = {time, bytes};
    }
  }
  return worst;
}

Error does_not_fit(const PlanProblem& problem, const Units& all, std::span<const uint32_t> chosen,
                   const std::string& memory, size_t capacity, size_t needed, bool proved) {
  if (!proved && all.has_widened(chosen)) {
    return fail(
        Error::NotFound,
        "no fit was found for %s: the best plan needs %zu bytes, and the capacity is %zu. A "
        "buffer has so many gaps and aliases that its aliases were planned as one box",
        memory.c_str(), needed, capacity);
  }
  constexpr size_t kMostListed = 5;
  const WorstMoment worst = worst_moment(all, chosen);
  std::vector<std::pair<Bytes, uint32_t>> live;
  for (const uint32_t unit : chosen) {
    Bytes bytes = 0;
    for (const Patch& patch : all.patches_of(all.units[unit])) {
      bytes += patch.lower <= worst.time && worst.time < patch.upper ? patch.high - patch.low : 0;
    }
    if (bytes != 0) {
      live.emplace_back(-bytes, all.units[unit].buffer);
    }
  }
  std::sort(live.begin(), live.end());
  std::string largest;
  for (const auto& [negated, buffer] : std::span(live).first(std::min(live.size(), kMostListed))) {
    largest += (largest.empty() ? "; the largest are " : ", ") + buffer_name(problem, buffer) +
               " of " + SizeText(static_cast<size_t>(-negated)).c_str();
  }
  return fail(
      proved ? Error::MemoryAllocationFailed : Error::NotFound,
      "%s %s: %s %zu bytes, which is %zu (%s) over the capacity of %zu. At the worst moment, "
      "time %lld, %zu bytes are live%s",
      proved ? "the buffers are proved not to fit in" : "no fit was found in time for",
      memory.c_str(), proved ? "they need at least" : "the best plan so far needs", needed,
      needed - capacity, SizeText(needed - capacity).c_str(), capacity,
      static_cast<long long>(worst.time), worst.bytes, largest.c_str());
}

}  // namespace millpond::plan
