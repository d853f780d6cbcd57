// What may happen on a bound stream while another thread's miss records an event on it.

#include "contract/contract.h"
#include "support/held_call.h"
#include "support/serving.h"

namespace millpond::test {
namespace {

constexpr size_t kRecordLimit = 64 * kMiB;
constexpr size_t kFreedBefore = 24 * kMiB;
/// Under the limit, this cannot be had without what was freed before.
constexpr size_t kWanted = 44 * kMiB;

class HeldRecord : public VirtualContract, public testing::WithParamInterface<bool> {
 protected:
  static const char* tag() { return GetParam() ? kWeights : nullptr; }

  static Block take(BoundStream& bound, size_t bytes) {
    const TagScope scope(tag());
    return {bound, bytes};
  }

  static void leave_a_free(BoundStream& bound, Stream stream) {
    Block block = take(bound, kFreedBefore);
    block.use(stream);
    block.free(bound);
  }

  /// Takes and writes all that the pool will give to the other stream.
  void take_everything(size_t bytes) {
    const TagScope scope(tag());
    Block wanted(other_, kWanted);
    wanted.fill(other_);
    exhaust(other_, bytes);
  }

  void free_during_the_record(size_t bytes, bool earlier_work_has_ended) {
    SCOPED_TRACE(testing::Message() << bytes << " bytes, ended: " << earlier_work_has_ended);
    EXPECT_EQ(trim_down_to(0), 0U);
    BoundStream bound = bind(stream_);
    Block late = take(bound, bytes);
    leave_a_free(bound, stream_);
    if (earlier_work_has_ended) {
      backend().synchronize(stream_);
    }
    HeldCall miss(
        "cuEventRecord", 1, [&] { take_everything(bytes); }, HeldCall::Moment::After);
    EXPECT_TRUE(miss.lets_through([&] {
      late.use(stream_);
      late.free(bound);
    }));
    miss.finish();
    EXPECT_EQ(backend().take_faults(), "");
  }

  /// After `call` the caller may destroy the stream or capture on it, so it must wait.
  void expect_a_wait(const std::function<void(BoundStream&)>& call) {
    BoundStream bound = bind(stream_);
    leave_a_free(bound, stream_);
    HeldCall miss("cuEventRecord", 1, [&] {
      const TagScope scope(tag());
      Block(other_, kWanted).fill(other_);
    });
    ASSERT_TRUE(miss.is_held());
    // Too little patience could let a fault pass, but never fail a sound pool.
    EXPECT_FALSE(miss.lets_through([&] { call(bound); }, std::chrono::milliseconds(300)));
  }
};

TEST_P(HeldRecord, DoesNotCoverAFreeThatComesMeanwhile) {
  ASSERT_OK(set_memory_limit(device(), kRecordLimit));
  for (const size_t bytes : {48 * kKiB, 3 * kMiB}) {
    for (const bool earlier_work_has_ended : {true, false}) {
      if (!HasFailure()) {
        free_during_the_record(bytes, earlier_work_has_ended);
      }
    }
  }
}

TEST_P(HeldRecord, IsWaitedForByUnbinding) {
  expect_a_wait([](BoundStream& bound) { bound = {}; });
}

TEST_P(HeldRecord, IsWaitedForByAnnouncingACapture) {
  expect_a_wait([](BoundStream& bound) { bound.begin_capture(); });
}

INSTANTIATE_TEST_SUITE_P(, HeldRecord, testing::Bool(),
                         [](const auto& tagged) { return tagged.param ? "InATag" : "Untagged"; });

}  // namespace
}  // namespace millpond::test
