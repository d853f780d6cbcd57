#include "support/held_call.h"

#include "support/backend.h"

namespace millpond::test {
namespace {

std::future<void> start_thread(const std::function<void()>& body) {
  return std::async(std::launch::async, [body] {
    backend().enter_thread();
    body();
  });
}

bool ends_within(const std::future<void>& thread, std::chrono::microseconds time) {
  return thread.wait_for(time) == std::future_status::ready;
}

}  // namespace

HeldCall::HeldCall(const char* name, uint64_t nth, const std::function<void()>& body, Moment moment)
    : hold_(name, nth, moment), thread_(start_thread([this, body] { hold_.run(body); })) {
  while (!is_held() && !ends_within(thread_, std::chrono::microseconds(100))) {
  }
}

testing::AssertionResult HeldCall::lets_through(const std::function<void()>& other,
                                                std::chrono::milliseconds patience) {
  if (!is_held()) {
    return testing::AssertionFailure() << "no thread is held";
  }
  const std::future<void> thread = start_thread(other);
  if (ends_within(thread, patience)) {
    return testing::AssertionSuccess() << "it returned while the other thread was held";
  }
  finish();
  return testing::AssertionFailure() << "it waited for the held thread";
}

void HeldCall::finish() {
  hold_.release();
  thread_.wait();
}

void for_each_occurrence(const char* name, const std::function<bool(uint64_t)>& round) {
  for (uint64_t nth = 1; !testing::Test::HasFailure(); ++nth) {
    SCOPED_TRACE(testing::Message() << "held in call " << nth << " of " << name);
    if (!round(nth)) {
      EXPECT_GT(nth, 1U) << "the call was never made";
      return;
    }
  }
}

}  // namespace millpond::test
