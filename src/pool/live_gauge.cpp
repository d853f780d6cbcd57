#include "pool/live_gauge.h"

#include "core/sizes.h"

namespace millpond::pool {

void LiveGauge::enlist(Account& account) {
  if (!account.listed_.load(std::memory_order_relaxed)) {
    account.listed_.store(true, std::memory_order_relaxed);
    account.next_ = with_slack_;
    with_slack_ = &account;
  }
}

void LiveGauge::note_slack(Account& account) {
  const std::lock_guard guard(lock_);
  enlist(account);
}

void LiveGauge::reclaim_all() {
  for (; with_slack_ != nullptr; with_slack_ = with_slack_->next_) {
    Account& other = *with_slack_;
    other.listed_.store(false, std::memory_order_relaxed);
    const size_t allowance = other.allowance_.load(std::memory_order_relaxed);
    const size_t slack = excess(allowance, other.live());
    other.allowance_.store(allowance - slack, std::memory_order_relaxed);
    spare_ += slack;
  }
}

void LiveGauge::extend(Account& account) {
  const std::lock_guard guard(lock_);
  const size_t allowance = account.allowance_.load(std::memory_order_relaxed);
  const size_t need = excess(account.live(), allowance);

  // Taking only half leaves the others room, or busy lanes would come here in turn for ever.
  if (spare_ < need) {
    for (Account* other = with_slack_; other != nullptr; other = other->next_) {
      const size_t theirs = other->allowance_.load(std::memory_order_relaxed);
      const size_t half = excess(theirs, other->live()) / 2;
      other->allowance_.store(theirs - half, std::memory_order_relaxed);
      spare_ += half;
    }
  }
  if (spare_ < need) {
    reclaim_all();
  }
  if (spare_ < need) {
    peak_.store(latest_peak() + need - spare_, std::memory_order_relaxed);
    spare_ = need;
  }
  const size_t surplus = (spare_ - need) / 3;
  spare_ -= need + surplus;
  account.allowance_.store(allowance + need + surplus, std::memory_order_relaxed);
  if (surplus != 0) {
    enlist(account);
  }
}

void LiveGauge::restart() {
  reclaim_all();
  peak_.store(latest_peak() - spare_, std::memory_order_relaxed);
  spare_ = 0;
}

void LiveGauge::set_outside(size_t bytes) {
  if (bytes != outside_) {
    const std::lock_guard guard(lock_);
    earlier_peak_ = peak();
    earlier_peak_with_outside_ = peak_with_outside();
    outside_ = bytes;
    restart();
  }
}

void LiveGauge::reset_peak() {
  const std::lock_guard guard(lock_);
  earlier_peak_ = earlier_peak_with_outside_ = 0;
  restart();
}

}  // namespace millpond::pool
