// What only the fake driver can show: which devices may reach a page, and how it was made.

#include "fake_cuda/fake_cuda.h"
#include "support/child_process.h"
#include "support/cuda_backend.h"
#include "support/serving.h"

namespace millpond::test {
namespace {

constexpr const char* kFiveDevices = "FAKE_CUDA_DEVICE_COUNT=5";

Device gpu(DeviceIndex index) { return {DeviceType::CUDA, index}; }

/// Whether a kernel on that device may use the range.
bool reaches(DeviceIndex index, fake_cuda::Range range, bool writes = true) {
  EXPECT_EQ(backend().take_faults(), "");
  CUcontext context = nullptr;
  EXPECT_CUDA(cu().primary_ctx_retain(&context, index));
  EXPECT_CUDA(cu().ctx_set_current(context));
  (void)fake_cuda::launch(nullptr, {range},
                          writes ? std::vector{range} : std::vector<fake_cuda::Range>{});
  EXPECT_CUDA(cu().ctx_synchronize());
  backend().enter_thread();
  return fake_cuda::take_violations().empty();
}

/// One piece of memory of each kind.
struct Memories {
  Block slot{500};
  Block block{3 * kMiB};
  Block weights = tagged(kWeights, 3 * kMiB);
  GrowableBuffer cache = growable(3 * kMiB, kCache);
  SharedBuffer shared = must_have(SharedBuffer::create(3 * kMiB, device()));

  [[nodiscard]] std::array<fake_cuda::Range, 5> ranges() const {
    return {{{slot.data(), slot.size()},
             {block.data(), block.size()},
             {weights.data(), weights.size()},
             {cache.data(), cache.size()},
             {shared.data(), shared.size()}}};
  }
  void expect_reach(DeviceIndex index, bool expected) const {
    for (const fake_cuda::Range range : ranges()) {
      EXPECT_EQ(reaches(index, range), expected) << "from " << index << " at " << range.start;
    }
  }
};

/// A block that is made of scattered holes, with the blocks that lie between those.
struct Scattered {
  Scattered() {
    const OwnedStream stream;
    EXPECT_OK(trim(device()));
    EXPECT_OK(set_memory_limit(device(), stats().reserved_bytes + 32 * kMiB));
    between = exhaust(stream, 4 * kMiB);
    for (size_t index = 0; index < between.size(); index += 2) {
      between[index].free(stream);
    }
    const size_t mappings = fake_cuda::resources().mappings;
    view = Block(12 * kMiB);
    EXPECT_GT(fake_cuda::resources().mappings, mappings);
    EXPECT_OK(set_memory_limit(device(), kNoLimit));
  }
  [[nodiscard]] fake_cuda::Range range() const { return {view.data(), view.size()}; }

  std::vector<Block> between;
  Block view;
};

TEST(Peers, AGrantCoversPresentAndFuturePagesOfEveryKind) {
  if (!continues_in_child(kFiveDevices)) {
    return;
  }
  const Scattered moved;
  Memories present;
  const SharedBuffer read_only = Export(present.shared, Access::ReadOnly).import();
  present.expect_reach(1, false);
  ASSERT_OK(sleep_tag(device(), kWeights, Contents::Keep));

  ASSERT_OK(enable_peer_access(gpu(0), gpu(1)));
  EXPECT_OK(enable_peer_access(gpu(0), gpu(1)));
  ASSERT_OK(wake_tag(device(), kWeights));
  ASSERT_OK(present.cache.resize(40 * kMiB));
  EXPECT_TRUE(reaches(1, moved.range()));
  EXPECT_TRUE(reaches(1, {read_only.data(), read_only.size()}, false));
  EXPECT_FALSE(reaches(1, {read_only.data(), read_only.size()}));
  EXPECT_TRUE(reaches(1, Scattered().range()));
  const Memories future;
  for (const Memories* memories : {&std::as_const(present), &future}) {
    memories->expect_reach(0, true);
    memories->expect_reach(1, true);
    memories->expect_reach(2, false);
  }
  ASSERT_OK(enable_peer_access(gpu(0), gpu(2)));
  future.expect_reach(1, true);
  future.expect_reach(2, true);

  const Result<void*> theirs = allocator().allocate(500, 1);
  EXPECT_FALSE(reaches(0, {*theirs, 500}));
}

TEST(Peers, NeedALinkBetweenTwoGpusThatExist) {
  if (continues_in_child(kFiveDevices)) {
    EXPECT_EQ(enable_peer_access(gpu(0), gpu(4)), Error::NotSupported);
    EXPECT_TRUE(mentions(last_error_message(), "link"));
    EXPECT_EQ(enable_peer_access(gpu(0), gpu(5)), Error::InvalidArgument);
    EXPECT_EQ(enable_peer_access(gpu(5), gpu(0)), Error::InvalidArgument);
    EXPECT_EQ(enable_peer_access(gpu(0), DeviceType::CPU), Error::NotSupported);
    EXPECT_EQ(enable_peer_access(DeviceType::CPU, gpu(0)), Error::NotSupported);
    EXPECT_OK(enable_peer_access(gpu(0), gpu(0)));
    Memories().expect_reach(4, false);
  }
}

TEST(Peers, AnImportGoesToTheDeviceThatHasTheMemory) {
  if (continues_in_child(kFiveDevices)) {
    EXPECT_EQ(Export(must_have(SharedBuffer::create(1, gpu(3)))).import().device(), gpu(3));
  }
}

void expect_fit_for_rdma(bool expected) {
  const Memories memories;
  for (const fake_cuda::Range range : memories.ranges()) {
    EXPECT_EQ(fake_cuda::is_fit_for_rdma(range), expected);
  }
}

TEST(Rdma, EveryKindOfPageIsMadeForItAfterTheCall) {
  if (continues_in_child()) {
    expect_fit_for_rdma(false);
    ASSERT_OK(enable_rdma(device()));
    expect_fit_for_rdma(true);
  }
}

TEST(Rdma, EveryKindOfPageIsMadeForItWithTheVariable) {
  if (continues_in_child("MILLPOND_RDMA=1")) {
    expect_fit_for_rdma(true);
  }
}

}  // namespace
}  // namespace millpond::test
