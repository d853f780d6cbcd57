#pragma once

#include <vector>

#include "cell.h"
#include "contender.h"
#include "median.h"
#include "stopwatch.h"

namespace millpond::bench {

/// Slab slots are the pool's fastest blocks, on which an adapter's share is largest.
inline constexpr size_t kPairBytes = 4096;

/// Measures one adapter.
using PairRace = Figures (*)(const Setting& setting, double seconds);

/// Hides what an object is, so that calls on it stay virtual, as they are in a host.
template <typename T>
T& opaque(T& object) {
  T* pointer = &object;
  asm volatile("" : "+r"(pointer));
  return *pointer;
}

template <typename Pair>
[[gnu::noinline]] double time_pairs(const Pair& pair) {
  constexpr size_t kPairs = 1024;
  const Stopwatch watch;
  for (size_t done = 0; done < kPairs; ++done) {
    pair();
  }
  return ns_per_pair(watch.seconds(), kPairs);
}

/// Medians over the turns.
struct TurnTimes {
  double first = 0;
  double second = 0;
  /// The second's time over the first's.
  double ratio = 0;
};

/// Runs two functions that each return a time in short turns, so that the machine's noise falls on
/// both. The first turn of each does not count.
template <typename First, typename Second>
TurnTimes time_in_turns(double seconds, const First& time_first, const Second& time_second) {
  time_first();
  time_second();
  std::vector<double> first;
  std::vector<double> second;
  std::vector<double> ratios;
  for (const Stopwatch watch; ratios.empty() || watch.seconds() < seconds;) {
    if (ratios.size() % 2 == 0) {
      first.push_back(time_first());
      second.push_back(time_second());
    } else {
      second.push_back(time_second());
      first.push_back(time_first());
    }
    ratios.push_back(second.back() / first.back());
  }
  return {median(first), median(second), median(ratios)};
}

/// Times two ways to allocate and free.
template <typename PoolPair, typename AdapterPair>
Figures race_pairs(double seconds, const PoolPair& pool_pair, const AdapterPair& adapter_pair) {
  const TurnTimes times = time_in_turns(
      seconds, [&] { return time_pairs(pool_pair); }, [&] { return time_pairs(adapter_pair); });
  return {{"pool_ns", times.first}, {"adapter_ns", times.second}, {"ratio", times.ratio}};
}

}  // namespace millpond::bench
