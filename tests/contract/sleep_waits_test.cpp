// A tag's sleep or wake holds up no call on other memory.

#include "contract/contract.h"
#include "support/held_call.h"
#include "support/serving.h"

namespace millpond::test {
namespace {

constexpr const char* kSleeper = "sleeper";
constexpr const char* kBusyTag = "busy";
constexpr const char* kOtherSleeper = "other sleeper";

/// Calls that have nothing to do with the sleeper, and the memory that they need.
class Bystander {
 public:
  Bystander() {
    other_sleepers_ = tagged(kOtherSleeper, kPage);
    other_sleepers_.fill(stream_);
  }

  /// `held_bytes` is all that is live or asleep.
  void expect_no_wait(HeldCall& held, size_t held_bytes) {
    const std::vector<std::pair<const char*, std::function<void()>>> calls{
        {"statistics", [&] { read_statistics(held_bytes); }},
        {"a copy from the host", [&] { copy_from_host(); }},
        {"a copy on the device", [&] { copy_on_device(); }},
        {"a free", [&] { untagged_.free(); }},
        {"a free on a stream", [&] { target_.free(stream_); }},
        {"a free in another tag", [&] { tagged_.free(); }},
        {"a free of pinned memory", [&] { pinned_.reset(); }},
        {"a miss", [&] { miss(nullptr); }},
        {"a miss in another tag", [&] { miss(kBusyTag); }},
        {"a miss of pinned memory", [&] { miss_pinned(); }},
        {"another sleep", [] { EXPECT_OK(sleep_tag(device(), kOtherSleeper, Contents::Keep)); }},
        {"another wake", [] { EXPECT_OK(wake_tag(device(), kOtherSleeper)); }}};
    for (const auto& [name, call] : calls) {
      ASSERT_TRUE(held.lets_through(call)) << name;
    }
    other_sleepers_.check(stream_);
  }

 private:
  static void read_statistics(size_t held_bytes) {
    const PoolStats all = stats();
    EXPECT_EQ(all.live_bytes + all.asleep_bytes, held_bytes);
    EXPECT_LE(all.reserved_bytes, all.peak_reserved_bytes);
    EXPECT_LE(stats(kSleeper).reserved_bytes, all.reserved_bytes);
  }

  void copy_from_host() {
    const Bytes bytes(kStagedBytes, 7);
    EXPECT_OK(upload(untagged_.data(), bytes.data(), bytes.size()));
    EXPECT_OK(upload(tagged_.data(), pinned_->data(), kKiB, Stream(stream_)));
  }

  void copy_on_device() {
    EXPECT_OK(
        allocator().copy_device_to_device_async(target_.data(), tagged_.data(), kKiB, 0, stream_));
  }

  void miss(const char* tag) {
    const TagScope scope(tag);
    const uint64_t before = fake_cuda::call_count("cuMemCreate");
    missed_.emplace_back(stream_, 96 * kMiB);
    EXPECT_GT(fake_cuda::call_count("cuMemCreate"), before);
  }

  static void miss_pinned() {
    const size_t before = pinned_stats()->reserved_bytes;
    const HostBlock block(before + kMiB);
    EXPECT_GT(pinned_stats()->reserved_bytes, before);
  }

  OwnedStream stream_;
  Block untagged_{kStagedBytes};
  Block target_{kKiB};
  Block tagged_ = tagged(kBusyTag, kPage);
  Block other_sleepers_;
  std::optional<HostBlock> pinned_{std::in_place, kKiB};
  std::vector<Block> missed_;
};

class HeldTag : public VirtualContract, public testing::WithParamInterface<const char*> {
 protected:
  /// Holds `change` in each call that the test is named for. It finds two blocks in the tag, with
  /// idle pages between them, as `prepare` has left them.
  void expect_no_wait(const std::function<void(Block& spare)>& prepare, Error (*change)()) {
    for_each_occurrence(GetParam(), [&](uint64_t nth) {
      EXPECT_EQ(trim_down_to(0), 0U);
      EXPECT_OK(reset_peak_stats(device()));
      Bystander bystander;
      Block kept = tagged(kSleeper, 32 * kMiB);
      Block idle = tagged(kSleeper, kPage);
      Block spare = tagged(kSleeper, kPage);
      kept.fill(stream_);
      idle.use(stream_);
      idle.free(stream_);
      prepare(spare);

      const PoolStats before = stats();
      HeldCall held(GetParam(), nth, [&] { EXPECT_OK(change()); });
      const bool reached = held.is_held();
      if (reached) {
        bystander.expect_no_wait(held, before.live_bytes + before.asleep_bytes);
      }
      held.finish();
      if (stats(kSleeper).asleep_bytes != 0) {
        EXPECT_OK(wake());
      }
      kept.check(stream_);
      return reached;
    });
  }

  static Error sleep() { return sleep_tag(device(), kSleeper, Contents::Keep); }
  static Error wake() { return wake_tag(device(), kSleeper); }
};

using HeldSleep = HeldTag;
using HeldWake = HeldTag;

TEST_P(HeldSleep, HoldsUpNoOtherCall) {
  expect_no_wait([](Block& /*spare*/) {}, sleep);
}

TEST_P(HeldWake, HoldsUpNoOtherCall) {
  const auto prepare = [&](Block& spare) {
    EXPECT_OK(sleep());
    // The wake has a free to wait for, and idle untagged pages to give back to make room.
    spare.free();
    use_temporary(other_, 32 * kMiB);
    backend().synchronize(other_);
  };
  expect_no_wait(prepare, wake);
}

std::string name_of_call(const testing::TestParamInfo<const char*>& call) { return call.param; }

INSTANTIATE_TEST_SUITE_P(, HeldSleep,
                         testing::Values("cuMemHostRegister", "cuMemcpyAsync",
                                         "cuStreamSynchronize", "cuEventSynchronize", "cuMemUnmap",
                                         "cuMemRelease"),
                         name_of_call);
INSTANTIATE_TEST_SUITE_P(, HeldWake,
                         testing::Values("cuMemcpyAsync", "cuStreamSynchronize",
                                         "cuEventSynchronize", "cuMemUnmap", "cuMemRelease",
                                         "cuMemCreate", "cuMemMap", "cuMemSetAccess"),
                         name_of_call);

}  // namespace
}  // namespace millpond::test
