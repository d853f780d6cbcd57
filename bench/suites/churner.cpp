#include "suites/churner.h"

#include <algorithm>
#include <cmath>

#include "stopwatch.h"

namespace millpond::bench {
namespace {

// Long enough that no allocator gains from the sequence coming round again.
constexpr size_t kSequenceLength = size_t{1} << 20;
// Pairs between two readings of the clock.
constexpr size_t kBatch = 256;
static_assert(kSequenceLength % kBatch == 0);

}  // namespace

Churner::Churner(Contender& contender, size_t stream, SizeRange sizes)
    : contender_(&contender), random_(stream), sizes_(sizes), replacements_(kSequenceLength) {
  set_.stream = stream;
}

uint32_t Churner::random_size() {
  const auto smallest = static_cast<double>(sizes_.smallest);
  const double spread = static_cast<double>(sizes_.largest) / smallest;
  return static_cast<uint32_t>(smallest *
                               std::pow(spread, std::uniform_real_distribution<>()(random_)));
}

void Churner::warm_up(size_t count, double seconds) {
  std::vector<formats::TraceEvent> events;
  for (size_t slot = set_.blocks.size(); slot < count; ++slot) {
    events.push_back({.size = random_size(),
                      .slot = static_cast<uint32_t>(slot),
                      .stream = static_cast<uint16_t>(set_.stream),
                      .action = formats::Action::Allocate});
    set_.live_bytes += events.back().size;
  }
  set_.peak_live_bytes = std::max(set_.peak_live_bytes, set_.live_bytes);
  set_.blocks.resize(count);
  contender_->replay(events, set_.blocks);

  for (Replacement& replacement : replacements_) {
    replacement = {.slot = static_cast<uint32_t>(random_() % count), .bytes = random_size()};
  }
  run_for(seconds / 2);
}

void Churner::free_all() {
  std::vector<formats::TraceEvent> events(set_.blocks.size());
  for (uint32_t slot = 0; slot < events.size(); ++slot) {
    events[slot] = {.size = set_.blocks[slot].bytes,
                    .slot = slot,
                    .stream = static_cast<uint16_t>(set_.stream),
                    .action = formats::Action::Free};
  }
  contender_->replay(events, set_.blocks);
  set_.blocks.clear();
  set_.live_bytes = 0;
}

Churner::Run Churner::run_for(double seconds) {
  Run run;
  const Stopwatch watch;
  while (run.pairs == 0 || run.seconds < seconds) {
    contender_->replace(std::span(replacements_).subspan(next_, kBatch), set_);
    next_ = (next_ + kBatch) % kSequenceLength;
    run = {.pairs = run.pairs + kBatch, .seconds = watch.seconds()};
  }
  return run;
}

}  // namespace millpond::bench
