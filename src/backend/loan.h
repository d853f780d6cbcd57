#pragma once

namespace millpond::backend {

/// Another process's mapping of some of a pool's pages. Thread-safe.
class Loan {
 public:
  virtual ~Loan() = default;

  /// Whether that process may still have them mapped. Does not block.
  [[nodiscard]] virtual bool is_held() const noexcept = 0;
  /// Asks it to unmap them, which it does unless it is using them. Blocks for a short while.
  virtual void recall() noexcept = 0;
  [[nodiscard]] virtual int process() const noexcept = 0;
};

}  // namespace millpond::backend
