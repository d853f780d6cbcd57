#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "core/locks.h"

namespace millpond::pool {

/// Finds the peak of the sum of many counts of live bytes, with no shared write in the common case.
/// Thread-safe.
///
/// The peak is dealt out as allowances. A count within its allowance cannot be making a new peak;
/// one that passes it takes what the others are not using, and the peak rises by what is still
/// missing. A count that changes just as another takes its slack is seen one change late.
class LiveGauge {
 public:
  struct Count {
    std::atomic<size_t> live{0};
    /// Up to this, a change need not be reported. A gauge clears it whenever it takes from the
    /// count.
    std::atomic<size_t> quiet_limit{0};
  };

  /// One count's part in the gauge. The count has one writer at a time, who reports its changes.
  class Share {
   public:
    Share(LiveGauge& gauge, Count& count) : gauge_(gauge), count_(count) {}

    void note_rise(size_t live) {
      if (is_counted() && live > allowance_.load(std::memory_order_relaxed)) {
        gauge_.extend(*this);
      }
    }
    void note_fall() {
      if (is_counted() && !listed_.load(std::memory_order_relaxed)) {
        gauge_.note_slack(*this);
      }
    }
    /// 0 if even a fall must be reported.
    [[nodiscard]] size_t quiet_limit() const {
      if (!is_counted()) {
        return SIZE_MAX;
      }
      return listed_.load(std::memory_order_relaxed) ? allowance_.load(std::memory_order_relaxed)
                                                     : 0;
    }
    /// A count that is left out adds nothing to the sum.
    void set_counted(bool counted) { gauge_.set_counted(*this, counted); }

   private:
    friend class LiveGauge;

    [[nodiscard]] bool is_counted() const { return counted_.load(std::memory_order_relaxed); }

    // Written under the gauge's lock.
    std::atomic<size_t> allowance_{0};
    std::atomic<bool> listed_{false};
    std::atomic<bool> counted_{true};
    LiveGauge& gauge_;
    Count& count_;
  };

  /// The sum now, for a policy: it looks at a bounded number of counts.
  [[nodiscard]] size_t live() const;
  [[nodiscard]] size_t peak() const;

  /// Sets the live bytes that are in no share.
  void set_outside(size_t bytes);
  [[nodiscard]] size_t peak_with_outside() const;

  /// For the time before its shares were counted.
  void note_earlier_peak(size_t bytes);

  /// Lowers both peaks to the present sums.
  void reset_peak();

 private:
  static constexpr size_t kMostListed = 64;

  static size_t slack_of(const Share& share);
  void extend(Share& share);
  void note_slack(Share& share);
  void set_counted(Share& share, bool counted);
  void enlist(Share& share) MILLPOND_REQUIRES(lock_);
  void take_from(Share& share, size_t bytes) MILLPOND_REQUIRES(lock_);
  void reclaim_oldest() MILLPOND_REQUIRES(lock_);
  void reclaim_all() MILLPOND_REQUIRES(lock_);
  void restart() MILLPOND_REQUIRES(lock_);

  alignas(64) mutable SpinLock lock_{LockRank::kLastSpinLock};
  /// The peak since `outside_` last changed. Always the sum of the allowances and `spare_`.
  size_t peak_ MILLPOND_GUARDED_BY(lock_) = 0;
  size_t spare_ MILLPOND_GUARDED_BY(lock_) = 0;
  size_t outside_ MILLPOND_GUARDED_BY(lock_) = 0;
  size_t earlier_peak_ MILLPOND_GUARDED_BY(lock_) = 0;
  size_t earlier_peak_with_outside_ MILLPOND_GUARDED_BY(lock_) = 0;
  /// From `first_` to `end_`, round the ring: every share that may be under its allowance.
  size_t first_ MILLPOND_GUARDED_BY(lock_) = 0;
  size_t end_ MILLPOND_GUARDED_BY(lock_) = 0;
  std::array<Share*, kMostListed> with_slack_ MILLPOND_GUARDED_BY(lock_) = {};
};

/// Live bytes that count both for a heap and for its device. It has one writer at a time.
class LiveCount {
 public:
  LiveCount(LiveGauge& heap, LiveGauge& device) : heap_(heap, count_), device_(device, count_) {}

  [[gnu::always_inline]] void add(size_t bytes) {
    const size_t now = live() + bytes;
    count_.live.store(now, std::memory_order_relaxed);
    if (now > count_.quiet_limit.load(std::memory_order_relaxed)) [[unlikely]] {
      report_rise();
    }
  }
  [[gnu::always_inline]] void remove(size_t bytes) {
    count_.live.store(live() - bytes, std::memory_order_relaxed);
    if (count_.quiet_limit.load(std::memory_order_relaxed) == 0) [[unlikely]] {
      report_fall();
    }
  }
  [[nodiscard]] size_t live() const { return count_.live.load(std::memory_order_relaxed); }

  void set_counted_for_device(bool counted) { device_.set_counted(counted); }

 private:
  void report_rise();
  void report_fall();
  void renew_quiet_limit();

  LiveGauge::Count count_;
  LiveGauge::Share heap_;
  LiveGauge::Share device_;
};

}  // namespace millpond::pool
