#include "suites/scaled_trace.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <unordered_map>

namespace millpond::bench {
namespace {

size_t scaled(size_t size, std::mt19937_64& random) {
  constexpr double kLargestCut = 0.2;
  // The standard fixes what an engine gives, but not what a distribution does.
  const double fraction = std::ldexp(static_cast<double>(random() >> 11), -53);
  return size - static_cast<size_t>(static_cast<double>(size) * kLargestCut * fraction);
}

}  // namespace

formats::Trace scale_sizes(const formats::Trace& trace, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::unordered_map<size_t, size_t> new_sizes;
  formats::Trace result = trace;
  result.peak_live_bytes = 0;
  size_t live = 0;
  for (formats::TraceEvent& event : result.events) {
    const auto [entry, is_new] = new_sizes.try_emplace(event.size);
    if (is_new) {
      entry->second = scaled(event.size, random);
    }
    event.size = entry->second;
    live = event.action == formats::Action::Allocate ? live + event.size : live - event.size;
    result.peak_live_bytes = std::max(result.peak_live_bytes, live);
  }
  return result;
}

}  // namespace millpond::bench
