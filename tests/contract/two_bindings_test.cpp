// A capture that one binding announces holds for every binding of the stream.

#include "contract/contract.h"
#include "support/graphs.h"
#include "support/serving.h"

namespace millpond::test {
namespace {

class TwoBindings : public VirtualContract {
 protected:
  void expect_the_graph_to_keep_its_block(const char* tag) {
    const TagScope scope(tag);
    BoundStream announcer = bind(stream_);
    BoundStream user = bind(stream_);
    const auto step = [&] {
      Block block(user, kMiB);
      block.use(stream_);
      block.free(user);
    };
    step();
    announcer.begin_capture();
    const Executable graph = instantiate(capture(stream_, step));
    announcer.end_capture();
    replay_among_bystanders(graph);
  }
};

TEST_F(TwoBindings, ShareACapture) { expect_the_graph_to_keep_its_block(nullptr); }

TEST_F(TwoBindings, ShareACaptureInATag) { expect_the_graph_to_keep_its_block(kWeights); }

}  // namespace
}  // namespace millpond::test
