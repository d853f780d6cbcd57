#pragma once

#include <cstddef>

namespace millpond::test {

/// Counts this thread's calls to `operator new`, or makes them fail, for as long as it lives.
class HeapWatch {
 public:
  enum class Mode { Count, Fail };

  explicit HeapWatch(Mode mode = Mode::Count);
  ~HeapWatch();
  HeapWatch(const HeapWatch&) = delete;
  HeapWatch& operator=(const HeapWatch&) = delete;

  [[nodiscard]] size_t allocations() const;

 private:
  size_t start_;
};

}  // namespace millpond::test
