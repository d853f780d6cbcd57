#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <mutex>

#include "core/locks.h"

namespace millpond::pool {

/// Finds the peak of the sum of many lanes' live bytes, with no shared write in the common case.
///
/// The peak is dealt out as allowances. A lane within its allowance cannot be making a new peak;
/// one that passes it takes what the others are not using, and the peak rises by what is still
/// missing.
class LiveGauge {
 public:
  /// One lane's share. The lane's lock guards `charge` and `refund`.
  class Account {
   public:
    explicit Account(LiveGauge& gauge) : gauge_(gauge) {}

    void charge(size_t bytes) {
      const size_t now = live() + bytes;
      live_.store(now, std::memory_order_relaxed);
      if (now > allowance_.load(std::memory_order_relaxed)) [[unlikely]] {
        gauge_.extend(*this);
      }
    }
    void refund(size_t bytes) {
      live_.store(live() - bytes, std::memory_order_relaxed);
      if (!listed_.load(std::memory_order_relaxed)) [[unlikely]] {
        gauge_.note_slack(*this);
      }
    }
    [[nodiscard]] size_t live() const { return live_.load(std::memory_order_relaxed); }

   private:
    friend class LiveGauge;

    LiveGauge& gauge_;
    std::atomic<size_t> live_{0};
    std::atomic<size_t> allowance_{0};
    std::atomic<bool> listed_{false};
    Account* next_ = nullptr;
  };

  // The pool's mutex guards these.
  [[nodiscard]] size_t peak() const { return std::max(earlier_peak_, latest_peak()); }

  /// Sets the live bytes that are in no account.
  void set_outside(size_t bytes);
  [[nodiscard]] size_t outside() const { return outside_; }
  [[nodiscard]] size_t peak_with_outside() const {
    return std::max(earlier_peak_with_outside_, latest_peak() + outside_);
  }

  /// Lowers both peaks to the present sums.
  void reset_peak();

 private:
  void extend(Account& account);
  void note_slack(Account& account);
  void enlist(Account& account);
  void reclaim_all();
  void restart();
  [[nodiscard]] size_t latest_peak() const { return peak_.load(std::memory_order_relaxed); }

  alignas(64) SpinLock lock_{LockRank::kLastSpinLock};
  /// The peak since `outside_` last changed. Always the sum of the allowances and `spare_`.
  std::atomic<size_t> peak_{0};
  size_t spare_ = 0;
  /// Every account that may be under its allowance.
  Account* with_slack_ = nullptr;

  size_t outside_ = 0;
  size_t earlier_peak_ = 0;
  size_t earlier_peak_with_outside_ = 0;
};

}  // namespace millpond::pool
