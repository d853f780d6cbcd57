#pragma once

// Threads for tests of what waits for what, on the fake driver.

#include <gtest/gtest.h>

#include <chrono>
#include <functional>
#include <future>

#include "fake_cuda/fake_cuda.h"

namespace millpond::test {

/// Runs `body` on a thread of its own, which is held in a driver call until `finish`.
class HeldCall {
 public:
  using Moment = fake_cuda::Hold::Moment;

  /// Returns when the thread is held in its `nth` such call, or has ended without making it.
  HeldCall(const char* name, uint64_t nth, const std::function<void()>& body,
           Moment moment = Moment::Before);
  ~HeldCall() { finish(); }
  HeldCall(const HeldCall&) = delete;
  HeldCall& operator=(const HeldCall&) = delete;

  [[nodiscard]] bool is_held() const { return hold_.is_holding(); }

  /// Runs `other` to its end on a third thread, and says whether it ended while the first was
  /// held. If `other` takes all of `patience`, the first is let go, so that neither hangs.
  testing::AssertionResult lets_through(
      const std::function<void()>& other,
      std::chrono::milliseconds patience = std::chrono::seconds(15));

  /// Lets the thread go, and waits for its end.
  void finish();

 private:
  fake_cuda::Hold hold_;
  std::future<void> thread_;
};

/// Calls `round` with 1, 2 and so on, until the test fails or a round returns false to say that
/// there was no such call to hold. It is a failure if the first round does.
void for_each_occurrence(const char* name, const std::function<bool(uint64_t nth)>& round);

}  // namespace millpond::test
