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

/// Times two ways to allocate and free in short turns, so that the machine's noise falls on both.
template <typename PoolPair, typename AdapterPair>
Figures race_pairs(double seconds, const PoolPair& pool_pair, const AdapterPair& adapter_pair) {
  time_pairs(pool_pair);
  time_pairs(adapter_pair);
  std::vector<double> pool;
  std::vector<double> adapter;
  std::vector<double> ratios;
  for (const Stopwatch watch; ratios.empty() || watch.seconds() < seconds;) {
    if (ratios.size() % 2 == 0) {
      pool.push_back(time_pairs(pool_pair));
      adapter.push_back(time_pairs(adapter_pair));
    } else {
      adapter.push_back(time_pairs(adapter_pair));
      pool.push_back(time_pairs(pool_pair));
    }
    ratios.push_back(adapter.back() / pool.back());
  }
  return {{"pool_ns", median(pool)}, {"adapter_ns", median(adapter)}, {"ratio", median(ratios)}};
}

}  // namespace millpond::bench
