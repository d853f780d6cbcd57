#include <gtest/gtest.h>

#include <cstdio>

#include "support/child_process.h"
#include "support/workload.h"

namespace {

class FailurePrinter : public testing::EmptyTestEventListener {
  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (result.failed()) {
      std::fprintf(stderr, "%s:%d: %s\n", result.file_name(), result.line_number(),
                   result.message());
    }
  }
};

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  // A child must reach its test with the driver still closed.
  if (millpond::test::is_child()) {
    testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
    delete listeners.Release(listeners.default_result_printer());
    listeners.Append(new FailurePrinter);
    const int status = RUN_ALL_TESTS();
    return testing::UnitTest::GetInstance()->test_to_run_count() == 1 ? status : 1;
  }
  return millpond::test::run_tests_or_skip();
}
