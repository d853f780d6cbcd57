#pragma once

#include <cstddef>
#include <random>
#include <vector>

#include "contender.h"

namespace millpond::bench {

/// Sizes are log-uniform between the two.
struct SizeRange {
  size_t smallest = 0;
  size_t largest = 0;
};

/// What each thread of the churn suite keeps live.
inline constexpr size_t kChurnSlots = 1024;
inline constexpr SizeRange kChurnSizes = {256, size_t{16} << 20};

/// Keeps a set of blocks live on one stream, and replaces one at random, again and again. Every
/// contender meets the same sequence. Only `free_all` gives the blocks back.
class alignas(128) Churner {  // Threads that churn side by side must share no cache line.
 public:
  struct Run {
    size_t pairs = 0;
    double seconds = 0;
  };

  Churner(Contender& contender, size_t stream, SizeRange sizes);

  /// Allocates until `count` blocks are live, then churns untimed for half of `seconds`.
  void warm_up(size_t count, double seconds);

  Run run_for(double seconds);

  void free_all();

  [[nodiscard]] size_t peak_live_bytes() const { return set_.peak_live_bytes; }

 private:
  uint32_t random_size();

  Contender* contender_;
  std::mt19937_64 random_;
  SizeRange sizes_;
  WorkingSet set_;
  std::vector<Replacement> replacements_;
  size_t next_ = 0;
};

}  // namespace millpond::bench
