// The memory of pinned tensors.

#include "fixture.h"
#include "pinned_memory.h"
#include "tensor_memory.h"

namespace millpond::test {
namespace {

class Pinned : public PyTorch {
 protected:
  // Other tests leave pinned memory that was freed with no stream.
  void SetUp() override { EXPECT_OK(trim(device())); }
  void TearDown() override {
    synchronize();
    memory_.empty_cache();
    EXPECT_EQ(memory_.stats().blocks.current, 0);
    EXPECT_EQ(memory_.stats().segment_bytes.current, 0);
    PyTorch::TearDown();
  }

  /// As a loader does with a batch, which a stream then reads.
  void pass_batch(size_t size, std::optional<CUDAStream> reader = {}) {
    auto* data = static_cast<char*>(memory_.allocate(size));
    fake_cuda::host_write({data, size});
    if (reader) {
      const CUDAStreamGuard guard(*reader);
      EXPECT_TRUE(memory_.record_stream(data + size / 2, *reader));
      EXPECT_CUDA(fake_cuda::launch(*reader, {{data, size}}, {}));
    }
    memory_.deallocate(data);
  }

  torch::PinnedMemory memory_{torch::TensorMemory::instance().streams};
};

TEST_F(Pinned, ABlockWaitsForItsOwnStreamsAndForNoOther) {
  const OwnedStream external;
  const uint64_t device_events = fake_cuda::call_count("cuCtxRecordEvent");
  const Stall busy(third_.stream());
  for (const CUDAStream reader :
       {first_, as_external(external), c10::cuda::getDefaultCUDAStream(1)}) {
    for (int batch = 0; batch < 4; ++batch) {
      pass_batch(4 * kMiB, reader);
    }
    reader.synchronize();
  }
  pass_batch(4 * kMiB);
  EXPECT_EQ(memory_.stats().blocks.current, 0);
  EXPECT_EQ(memory_.stats().segment_bytes.current, 16 * kMiB);
  EXPECT_EQ(fake_cuda::call_count("cuCtxRecordEvent"), device_events);
}

TEST_F(Pinned, AThreadGoesOnPinningDuringACapture) {
  pass_batch(kMiB, second_);
  void* used_before = memory_.allocate(kMiB);
  memory_.record_stream(used_before, first_);
  EXPECT_CUDA(fake_cuda::launch(first_, {{used_before, kMiB}}, {}));
  const CUDAStreamGuard guard(first_);
  const Executable graph = capture_to_pool(first_, [&] {
    const Tensor inside(first_, kMiB);
    on_another_thread([&] {
      memory_.deallocate(used_before);
      for (size_t size = kMiB; size <= 16 * kMiB; size *= 2) {
        pass_batch(size, second_);
      }
    });
  });
  replay(graph, first_.stream());
  pass_batch(kMiB);
  caching::releasePool(0, kPool);
}

TEST_F(Pinned, TensorsHaveTheirOwnSizeAndGrowingOnesLeaveLittleBehind) {
  pass_batch(66 * kMiB);
  EXPECT_EQ(memory_.stats().segment_bytes.current, 66 * kMiB);
  for (size_t size = 68 * kMiB; size <= 80 * kMiB; size += 2 * kMiB) {
    memory_.deallocate(memory_.allocate(size));
  }
  EXPECT_LE(memory_.stats().segment_bytes.current, (256 + 80) * kMiB);
  EXPECT_EQ(memory_.stats().pinning.count, 8);
}

}  // namespace
}  // namespace millpond::test
