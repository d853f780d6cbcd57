#include "support/child_process.h"
#include "support/workload.h"

namespace millpond::test {
namespace {

TEST(ComputeSanitizer, SeesAOneByteOverrunInDebugMode) {
  constexpr size_t kBytes = 1001;
  if (is_child()) {
    const Block block(kBytes);
    backend().fill({}, block.data(), kBytes, 1);
    EXPECT_EQ(backend().take_faults(), "");
    backend().fill({}, block.data() + kBytes, 1, 1);
    backend().synchronize_device();
    return;
  }
  constexpr int kCommandNotFound = 127;
  const ChildOutcome outcome = rerun("MILLPOND_DEBUG=1 compute-sanitizer --tool memcheck");
  if (outcome.status == kCommandNotFound) {
    GTEST_SKIP() << "compute-sanitizer is not on the path";
  }
  EXPECT_TRUE(mentions(outcome.output, "Invalid __global__ write of size 1"));
  EXPECT_TRUE(mentions(outcome.output, "of size 1001 bytes") ||
              mentions(outcome.output, "of size 1,001 bytes"))
      << outcome.output;
}

}  // namespace
}  // namespace millpond::test
