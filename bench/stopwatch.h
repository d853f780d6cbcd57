#pragma once

#include <chrono>

namespace millpond::bench {

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
};

inline double ns_per_pair(double seconds, size_t pairs) {
  return seconds * 1e9 / static_cast<double>(pairs);
}

}  // namespace millpond::bench
