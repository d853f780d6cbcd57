#pragma once

#include <millpond/plan.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace millpond::formats {

// A gap is written `LOWER-UPPER` or `LOWER-UPPER@START:END`, with spaces between gaps. Where
// `inclusive` is set, UPPER is the last time in the gap, not the first after it.

/// Empty if `text` is not one gap.
std::optional<PlanGap> parse_gap(std::string_view text, bool inclusive);

std::string gaps_text(const std::vector<PlanGap>& gaps, bool inclusive);

}  // namespace millpond::formats
