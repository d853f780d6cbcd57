#pragma once

#include <array>
#include <memory>

#include "contender.h"
#include "formats/trace.h"
#include "rig.h"

namespace millpond::bench {

/// Medians over the rounds.
struct PairedTimes {
  std::array<double, 2> ns_per_pair{};
  /// The first contender's time over the second's.
  double ratio = 0;
};

/// Runs rounds for about `seconds`, after some that are not timed. In a round both contenders
/// replay the whole trace, in short turns, so that the machine's noise falls on both.
PairedTimes replay_in_turns(const formats::Trace& trace,
                            const std::array<std::unique_ptr<Contender>, 2>& contenders,
                            const Rig& rig, double seconds);

}  // namespace millpond::bench
