// A hit waits for no driver call of another stream's miss.

#include "contract/contract.h"
#include "support/held_call.h"
#include "support/serving.h"

namespace millpond::test {
namespace {

constexpr size_t kHitBytes = 4 * kKiB;
constexpr size_t kLentBytes = 24 * kMiB;
/// More than all that the streams hold.
constexpr size_t kMissBytes = 48 * kMiB;

struct Hitter {
  const char* name;
  Route route;
  const char* tag;
};
void PrintTo(const Hitter& hitter, std::ostream* out) { *out << hitter.name; }

void use_and_free(Client& client, Stream stream, size_t bytes) {
  Block block = client.take(bytes);
  block.use(stream);
  client.give_back(block);
}

class HeldMiss : public VirtualContract, public testing::WithParamInterface<Hitter> {
 protected:
  /// Holds `miss` in each of its calls of this name. The hitter's stream has a large free for it to
  /// want, and work that has not ended, so that its slab stays its own.
  void expect_no_wait(const char* call, const std::function<void()>& prepare,
                      const std::function<void()>& miss) {
    for_each_occurrence(call, [&](uint64_t nth) {
      EXPECT_OK(set_memory_limit(device(), kNoLimit));
      EXPECT_EQ(trim_down_to(0), 0U);
      EXPECT_OK(reset_peak_stats(device()));
      const TagScope scope(GetParam().tag);
      Client hitter(GetParam().route, stream_);
      const Block neighbour = hitter.take(kHitBytes);
      // A miss may record events only on a bound stream.
      const OwnedStream third;
      Client bound(Route::Bound, third);
      Block lent = hitter.take(kLentBytes);
      Block bounds = bound.take(kPage);
      prepare();
      bounds.use(third);
      bound.give_back(bounds);
      lent.use(stream_);
      hitter.give_back(lent);
      use_and_free(hitter, stream_, kHitBytes);

      HeldCall held(call, nth, [&] {
        const TagScope same(GetParam().tag);
        miss();
      });
      const bool reached = held.is_held();
      EXPECT_TRUE(!reached || held.lets_through([&] {
        const TagScope same(GetParam().tag);
        use_and_free(hitter, stream_, kHitBytes);
      })) << "the hit waited";
      return reached;
    });
  }

  void expect_no_wait(
      const char* call, const std::function<void()>& prepare = [] {}) {
    expect_no_wait(call, prepare, [&] { Block(other_, kMissBytes).use(other_); });
  }
};

TEST_P(HeldMiss, InRecordingAnEventHoldsUpNoHit) { expect_no_wait("cuEventRecord"); }

TEST_P(HeldMiss, InQueryingAnEventHoldsUpNoHit) { expect_no_wait("cuEventQuery"); }

TEST_P(HeldMiss, InCreatingAPageHoldsUpNoHit) {
  // A small miss, as each of its pages is a round.
  expect_no_wait(
      "cuMemCreate", [] {}, [&] { Block(other_, 4 * kPage).use(other_); });
}

TEST_P(HeldMiss, InWaitingForTheStreamHoldsUpNoHit) {
  expect_no_wait("cuStreamWaitEvent",
                 [] { EXPECT_OK(set_memory_limit(device(), kMissBytes + kLentBytes / 2)); });
}

TEST_P(HeldMiss, InFencingTheDeviceHoldsUpNoHit) {
  expect_no_wait(
      "cuCtxRecordEvent", [&] { Block(kPage).use(other_); }, [] { const Block block(kMissBytes); });
}

// Before a tag grows, idle untagged pages are given back.
TEST_P(HeldMiss, InUnmappingAPageHoldsUpNoHit) {
  const auto leave_idle_pages = [&] {
    const TagScope untagged(nullptr);
    use_temporary(other_, kLentBytes);
    backend().synchronize(other_);
  };
  expect_no_wait("cuMemUnmap", leave_idle_pages, [&] {
    const TagScope scope(kWeights);
    Block(other_, kMissBytes).use(other_);
  });
}

INSTANTIATE_TEST_SUITE_P(, HeldMiss,
                         testing::Values(Hitter{"Bound", Route::Bound, nullptr},
                                         Hitter{"Raw", Route::Raw, nullptr},
                                         Hitter{"BoundInATag", Route::Bound, kWeights},
                                         Hitter{"RawInATag", Route::Raw, kWeights}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace millpond::test
