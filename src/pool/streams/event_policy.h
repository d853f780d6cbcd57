#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "pool/units.h"

namespace millpond::pool {

/// Decides which frees on a raw stream record an event.
///
/// A raw stream can be sealed only during a call on it, and any call may be its last. What is left
/// unsealed is lost to other streams until a device-wide fence, yet an event costs more than the
/// rest of a call. So a young stream seals every free, and an older one only large amounts, paid
/// for in tokens that come with time and with other streams' need.
class EventPolicy {
 public:
  static constexpr uint64_t kForEver = UINT64_MAX;

  void start(uint64_t young_frees) {
    *this = {};
    young_frees_ = young_frees;
  }

  /// Called after each free, with the free list's bytes before and after it, the unsealed bytes of
  /// the block that it joined, and the cache's live bytes.
  [[gnu::always_inline]] bool wants_event(size_t bytes_before, size_t bytes_after, size_t merged,
                                          size_t live, size_t threshold) {
    low_water_ = std::min(low_water_, bytes_before);
    if (young_frees_ != 0) {
      --young_frees_;
    } else if (merged < threshold && bytes_after - low_water_ < 2 * threshold) {
      return false;
    } else if (demand_tokens_ != 0 && live <= resting_live_ + threshold) {
      --demand_tokens_;
    } else if (!take_token()) {
      return false;
    }
    low_water_ = bytes_after;
    return true;
  }

  /// Another stream was short of memory while this one had `live` bytes; `starved` if it also held
  /// much that was unsealed.
  void note_demand(size_t live, bool starved) {
    if (starved && demand_tokens_ == 0) {
      refill_ = std::min(refill_ * 4, kMaxRefill);
    }
    demand_tokens_ = refill_;
    resting_live_ = std::max(resting_live_, live);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr uint32_t kFirstRefill = 1024;
  static constexpr uint32_t kMaxRefill = 1U << 24;
  /// An event takes 2 to 3 microseconds, so this keeps them near 1% of the time of a thread that
  /// does nothing but allocate.
  static constexpr std::chrono::microseconds kTokenInterval{200};
  static constexpr uint32_t kRefusalsPerClockRead = 16;

  [[gnu::noinline]] void earn_tokens() {
    const Clock::time_point now = Clock::now();
    const auto earned = std::min<int64_t>((now - last_paid_) / kTokenInterval, kFirstRefill);
    if (earned > 0) {
      tokens_ = static_cast<uint32_t>(earned);
      last_paid_ = now;
      refusals_ = 0;
    }
  }

  [[gnu::always_inline]] bool take_token() {
    if (tokens_ == 0 && refusals_++ % kRefusalsPerClockRead == 0) {
      earn_tokens();
    }
    if (tokens_ == 0) {
      return false;
    }
    --tokens_;
    return true;
  }

  uint64_t young_frees_ = 0;
  size_t low_water_ = 0;
  uint32_t tokens_ = 0;
  uint32_t demand_tokens_ = 0;
  /// The most that was live when another stream wanted memory. With more, this one is probably in
  /// the middle of its work, and a later free will do.
  size_t resting_live_ = 0;
  uint32_t refusals_ = 0;
  uint32_t refill_ = kFirstRefill;
  Clock::time_point last_paid_;
};

}  // namespace millpond::pool
