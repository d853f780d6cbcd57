#include "core/failure.h"

#include <cstring>
#include <string>
#include <thread>

#include "support/checks.h"
#include "support/heap_watch.h"
#include "support/log_recorder.h"

namespace millpond::test {
namespace {

TEST(Error, NumbersAndNamesAreStable) {
  const auto name_of = [](uint32_t number) { return to_string(static_cast<Error>(number)); };
  EXPECT_STREQ(name_of(0x00), "Ok");
  EXPECT_STREQ(name_of(0x01), "Internal");
  EXPECT_STREQ(name_of(0x02), "InvalidState");
  EXPECT_STREQ(name_of(0x10), "NotSupported");
  EXPECT_STREQ(name_of(0x12), "InvalidArgument");
  EXPECT_STREQ(name_of(0x20), "NotFound");
  EXPECT_STREQ(name_of(0x21), "MemoryAllocationFailed");
  EXPECT_STREQ(name_of(0x99), "Unknown");
}

TEST(LastFailure, EachReplacesTheOneBeforeAndMayQuoteIt) {
  EXPECT_EQ(fail_in_driver(Error::Internal, 700, "inner %d", 1), Error::Internal);
  EXPECT_EQ(last_driver_error(), 700);
  EXPECT_EQ(fail(Error::NotFound, "outer: %s", last_error_message()), Error::NotFound);
  EXPECT_STREQ(last_error_message(), "outer: inner 1");
  EXPECT_EQ(last_driver_error(), 0);
}

TEST(LastFailure, BelongsToItsThread) {
  (void)fail(Error::Internal, "mine");
  std::thread([] {
    EXPECT_STREQ(last_error_message(), "");
    (void)fail_in_driver(Error::Internal, 2, "theirs");
  }).join();
  EXPECT_STREQ(last_error_message(), "mine");
  EXPECT_EQ(last_driver_error(), 0);
}

TEST(LastFailure, ALongMessageIsCutAndTakesNoHeap) {
  const std::string text(5000, 'x');
  const HeapWatch heap;
  (void)fail(Error::Internal, "%s", text.c_str());
  EXPECT_EQ(heap.allocations(), 0U);
  EXPECT_GT(std::strlen(last_error_message()), 500U);
  EXPECT_TRUE(text.starts_with(last_error_message()));
}

TEST(LastFailure, HostExhaustionBecomesAnError) {
  EXPECT_EQ(catch_host_exhaustion([]() -> Error { throw std::bad_alloc(); }),
            Error::MemoryAllocationFailed);
  EXPECT_TRUE(mentions(last_error_message(), "host"));
}

TEST(LogHandler, HearsOfFailuresAndNotOfSuccess) {
  LogRecorder log;
  report(Error::Ok);
  report(fail(Error::InvalidState, "too late"));
  const auto entries = log.take();
  ASSERT_EQ(entries.size(), 1U);
  EXPECT_EQ(entries[0].error, Error::InvalidState);
  EXPECT_EQ(entries[0].message, "too late");
}

TEST(LogHandler, NullRestoresStandardError) {
  LogRecorder log;
  set_log_handler(nullptr);
  testing::internal::CaptureStderr();
  report(fail(Error::Internal, "aloud"));
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "millpond: aloud\n");
  EXPECT_EQ(log.take_text(), "");
}

TEST(LogHandler, MayReplaceItself) {
  int calls = 0;
  set_log_handler(
      [](Error, const char*, void* context) {
        ++*static_cast<int*>(context);
        set_log_handler([](Error, const char*, void*) {});
      },
      &calls);
  report(fail(Error::Internal, "first"));
  report(fail(Error::Internal, "second"));
  set_log_handler(nullptr);
  EXPECT_EQ(calls, 1);
}

}  // namespace
}  // namespace millpond::test
