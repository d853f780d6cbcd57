#pragma once

#include <memory>

#include "backend/loan.h"
#include "backends/cuda/sharing/socket.h"
#include "core/locks.h"

namespace millpond::cuda::sharing {

/// A process that imports, as the exporter sees it. Thread-safe.
class Borrower {
 public:
  Borrower(Socket recalls, int process) : recalls_(std::move(recalls)), process_(process) {}

  /// True if it has no mapping of that run.
  bool recall(const Secret& secret) noexcept;

  void note_end() { has_ended_ = true; }
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  [[nodiscard]] int process() const { return process_; }

 private:
  Mutex mutex_{LockRank::kLastMutex};
  Socket recalls_ MILLPOND_GUARDED_BY(mutex_);
  /// It owes a reply. One that is stopped is waited for once, and not at every page.
  bool is_silent_ MILLPOND_GUARDED_BY(mutex_) = false;
  std::atomic<bool> has_ended_{false};
  const int process_;
};

/// One borrower's hold on one run of pages.
class RunLoan final : public backend::Loan {
 public:
  RunLoan(std::shared_ptr<Borrower> borrower, const Secret& secret)
      : borrower_(std::move(borrower)), secret_(secret) {}

  /// Around the making of descriptors, on one thread. The loan is held from the first of these
  /// until a recall that began after the second has succeeded.
  void begin_fetch() { ++steps_; }
  void end_fetch() { ++steps_; }

  [[nodiscard]] bool is_held() const noexcept override {
    return steps_ != steps_at_recall_ && !borrower_->has_ended();
  }
  void recall() noexcept override;
  [[nodiscard]] int process() const noexcept override { return borrower_->process(); }

 private:
  const std::shared_ptr<Borrower> borrower_;
  const Secret secret_;
  /// Odd during a fetch.
  std::atomic<uint64_t> steps_{0};
  std::atomic<uint64_t> steps_at_recall_{0};
};

}  // namespace millpond::cuda::sharing
