#pragma once

#include <cstdint>
#include <random>

namespace millpond::plan {

/// The same numbers on every machine: the standard fixes its engines, but not its distributions.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  /// From 0, for a positive `count`.
  template <typename Integer>
  Integer below(Integer count) {
    return static_cast<Integer>(engine_() % static_cast<uint64_t>(count));
  }
  bool one_in(int count) { return below(count) == 0; }

 private:
  std::mt19937_64 engine_;
};

}  // namespace millpond::plan
