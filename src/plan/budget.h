#pragma once

#include <millpond/plan.h>

#include <algorithm>
#include <chrono>

#include "plan/strategy.h"

namespace millpond::plan {

/// What is left of one call's time or work, in ticks, and the caller's say in it. Only the calling
/// thread uses it.
class Budget {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Budget(const PlanOptions& options) : options_(options) {
    constexpr double kMostTicks = 1e18;
    const double ticks = options.work_budget ? static_cast<double>(*options.work_budget) * 1e6
                                             : options.time_limit_seconds * 1e9;
    total_ = static_cast<Ticks>(std::min(ticks, kMostTicks));
  }

  [[nodiscard]] const PlanOptions& options() const { return options_; }
  [[nodiscard]] bool is_reproducible() const { return options_.work_budget.has_value(); }

  [[nodiscard]] Ticks left() const {
    const Ticks used = is_reproducible() ? worked_ : elapsed();
    return cancelled_ ? 0 : total_ - std::min(total_, used);
  }
  void charge(Ticks ticks) { worked_ += ticks; }

  /// Tells the caller, if it is time to. False once they have ended the search.
  bool report(PlanProgress progress) {
    if (options_.progress && !cancelled_ && elapsed() >= next_report_) {
      next_report_ = elapsed() + kReportInterval;
      progress.seconds = static_cast<double>(elapsed()) / 1e9;
      cancelled_ = !options_.progress(progress);
    }
    return !cancelled_;
  }

  static constexpr Ticks kReportInterval = 100'000'000;

 private:
  [[nodiscard]] Ticks elapsed() const {
    return static_cast<Ticks>(std::chrono::nanoseconds(Clock::now() - start_).count());
  }

  const PlanOptions& options_;
  Clock::time_point start_ = Clock::now();
  Ticks total_ = 0;
  Ticks worked_ = 0;
  Ticks next_report_ = 0;
  bool cancelled_ = false;
};

}  // namespace millpond::plan
