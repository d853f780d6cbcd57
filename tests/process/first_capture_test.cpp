#include "support/child_process.h"
#include "support/graphs.h"
#include "support/workload.h"

namespace millpond::test {
namespace {

TEST(FirstUse, MayBeInsideAGlobalCaptureWithAFork) {
  if (!continues_in_child()) {
    return;
  }
  const OwnedStream stream;
  const OwnedStream fork;
  const Executable graph = instantiate(capture(stream, [&] {
    use_forked_temporaries(stream, fork);
    const size_t reserved = stats().reserved_bytes;
    use_temporary(stream, reserved + kMiB);
    EXPECT_GT(stats().reserved_bytes, reserved);
  }));
  replay_among_bystanders(graph, 1000);
  EXPECT_EQ(backend().take_faults(), "");
}

}  // namespace
}  // namespace millpond::test
