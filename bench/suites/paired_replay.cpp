#include "suites/paired_replay.h"

#include <sys/resource.h>

#include <algorithm>
#include <vector>

#include "median.h"
#include "stopwatch.h"

namespace millpond::bench {
namespace {

// Long enough that the clock, and filling the caches again, are a small part of a turn.
constexpr size_t kEventsPerTurn = 2048;
constexpr size_t kWarmUpRounds = 2;
constexpr size_t kLeastRounds = 4;

/// The turns of a round that count.
struct Round {
  std::array<double, 2> seconds{};
  size_t events = 0;
};

/// How often the system has taken the core from this thread. Its own waits are not among them.
long preemptions() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nivcsw;
}

Round run_round(std::span<const formats::TraceEvent> rest,
                const std::array<std::unique_ptr<Contender>, 2>& contenders,
                std::array<std::vector<Block>, 2>& blocks, size_t lead) {
  Round round;
  // Whichever goes second finds the events in the cache, so the lead changes at each turn.
  for (; !rest.empty(); lead ^= 1) {
    const auto events = rest.first(std::min(kEventsPerTurn, rest.size()));
    rest = rest.subspan(events.size());
    Round with_turn = {round.seconds, round.events + events.size()};
    const long before = preemptions();
    for (const size_t side : {lead, lead ^ 1}) {
      const Stopwatch watch;
      contenders[side]->replay(events, blocks[side]);
      with_turn.seconds[side] += watch.seconds();
    }
    // Another program's time slice is longer than a whole round, so both sides lose that turn.
    if (preemptions() == before) {
      round = with_turn;
    }
  }
  return round;
}

}  // namespace

PairedTimes replay_in_turns(const formats::Trace& trace,
                            const std::array<std::unique_ptr<Contender>, 2>& contenders,
                            const Rig& rig, double seconds) {
  std::array<std::vector<Block>, 2> blocks;
  blocks.fill(std::vector<Block>(trace.slot_count));
  size_t rounds = 0;
  const auto next_round = [&] {
    const Round round = run_round(trace.events, contenders, blocks, rounds++ % 2);
    rig.synchronize();
    return round;
  };
  while (rounds < kWarmUpRounds) {
    next_round();
  }

  std::vector<double> first;
  std::vector<double> second;
  std::vector<double> ratios;
  for (const Stopwatch watch;
       ratios.size() < kLeastRounds || rounds % 2 != 0 || watch.seconds() < seconds;) {
    if (const Round round = next_round(); round.events != 0) {
      first.push_back(2 * ns_per_pair(round.seconds[0], round.events));
      second.push_back(2 * ns_per_pair(round.seconds[1], round.events));
      ratios.push_back(round.seconds[0] / round.seconds[1]);
    }
  }
  return {{median(first), median(second)}, median(ratios)};
}

}  // namespace millpond::bench
