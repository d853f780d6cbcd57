#include "pool/streams/live_gauge.h"

#include <algorithm>

#include "core/sizes.h"

namespace millpond::pool {

size_t LiveGauge::slack_of(const Share& share) {
  return excess(share.allowance_.load(std::memory_order_relaxed),
                share.count_.live.load(std::memory_order_relaxed));
}

void LiveGauge::take_from(Share& share, size_t bytes) {
  share.allowance_.store(share.allowance_.load(std::memory_order_relaxed) - bytes,
                         std::memory_order_relaxed);
  share.count_.quiet_limit.store(0, std::memory_order_release);
  spare_ += bytes;
}

void LiveGauge::reclaim_oldest() {
  Share& share = *with_slack_[first_++ % kMostListed];
  share.listed_.store(false, std::memory_order_relaxed);
  take_from(share, slack_of(share));
}

void LiveGauge::reclaim_all() {
  while (first_ != end_) {
    reclaim_oldest();
  }
}

void LiveGauge::enlist(Share& share) {
  if (!share.listed_.load(std::memory_order_relaxed)) {
    if (end_ - first_ == kMostListed) {
      reclaim_oldest();
    }
    share.listed_.store(true, std::memory_order_relaxed);
    with_slack_[end_++ % kMostListed] = &share;
  }
}

void LiveGauge::note_slack(Share& share) {
  const Locked guard(lock_);
  enlist(share);
}

void LiveGauge::extend(Share& share) {
  const Locked guard(lock_);
  if (!share.is_counted()) {
    return;
  }
  const size_t allowance = share.allowance_.load(std::memory_order_relaxed);
  const size_t need = excess(share.count_.live.load(std::memory_order_relaxed), allowance);

  // Taking only half leaves the others room, or busy streams would come here in turn for ever.
  if (spare_ < need) {
    for (size_t index = first_; index != end_; ++index) {
      Share& other = *with_slack_[index % kMostListed];
      take_from(other, slack_of(other) / 2);
    }
  }
  if (spare_ < need) {
    reclaim_all();
  }
  if (spare_ < need) {
    peak_ += need - spare_;
    spare_ = need;
  }
  const size_t surplus = (spare_ - need) / 3;
  spare_ -= need + surplus;
  share.allowance_.store(allowance + need + surplus, std::memory_order_relaxed);
  if (surplus != 0) {
    enlist(share);
  }
}

void LiveGauge::set_counted(Share& share, bool counted) {
  {
    const Locked guard(lock_);
    share.counted_ = counted;
    take_from(share, share.allowance_.load(std::memory_order_relaxed));
  }
  extend(share);
}

size_t LiveGauge::live() const {
  const Locked guard(lock_);
  size_t bytes = peak_ - spare_;
  for (size_t index = first_; index != end_; ++index) {
    bytes -= slack_of(*with_slack_[index % kMostListed]);
  }
  return bytes;
}

size_t LiveGauge::peak() const {
  const Locked guard(lock_);
  return std::max(earlier_peak_, peak_);
}

size_t LiveGauge::peak_with_outside() const {
  const Locked guard(lock_);
  return std::max(earlier_peak_with_outside_, peak_ + outside_);
}

void LiveGauge::restart() {
  reclaim_all();
  peak_ -= spare_;
  spare_ = 0;
}

void LiveGauge::set_outside(size_t bytes) {
  const Locked guard(lock_);
  if (bytes != outside_) {
    earlier_peak_ = std::max(earlier_peak_, peak_);
    earlier_peak_with_outside_ = std::max(earlier_peak_with_outside_, peak_ + outside_);
    outside_ = bytes;
    restart();
  }
}

void LiveGauge::note_earlier_peak(size_t bytes) {
  const Locked guard(lock_);
  earlier_peak_ = std::max(earlier_peak_, bytes);
}

void LiveGauge::reset_peak() {
  const Locked guard(lock_);
  earlier_peak_ = earlier_peak_with_outside_ = 0;
  restart();
}

// If the exchange undoes a gauge's clearing, the second look sees what that gauge took.
void LiveCount::renew_quiet_limit() {
  const auto limit = [&] { return std::min(heap_.quiet_limit(), device_.quiet_limit()); };
  if (const size_t seen = limit(); seen != 0) {
    count_.quiet_limit.exchange(seen, std::memory_order_acquire);
    if (limit() == seen) {
      return;
    }
  }
  count_.quiet_limit.store(0, std::memory_order_relaxed);
}

void LiveCount::report_rise() {
  heap_.note_rise(live());
  device_.note_rise(live());
  renew_quiet_limit();
}

void LiveCount::report_fall() {
  heap_.note_fall();
  device_.note_fall();
  renew_quiet_limit();
}

}  // namespace millpond::pool
