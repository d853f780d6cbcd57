// PyTorch's allocator interface, feature by feature.

#include <sys/wait.h>

#include <random>
#include <thread>

#include "fixture.h"
#include "source_allocator.h"

namespace millpond::test {
namespace {

// Another stream reads the block after the call to `recordStream`.
void read_elsewhere_and_reuse(CUDAStream maker, CUDAStream reader, size_t bytes, bool records) {
  std::optional<Tensor> tensor(std::in_place, maker, bytes);
  if (records) {
    caching::recordStream(tensor->data, reader);
  }
  synchronize();
  tensor->touch(reader, false);
  tensor.reset();
  scribble(maker, bytes);
  synchronize();
}

TEST_F(PyTorch, ARecordedStreamsWorkUpToTheFreeIsCovered) {
  caching::enablePeerAccess(1, 0);
  const OwnedStream external;
  for (const CUDAStream reader :
       {second_, c10::cuda::getDefaultCUDAStream(0), c10::cuda::getDefaultCUDAStream(1),
        c10::cuda::getStreamFromExternal(Stream(external).handle(), 0)}) {
    for (const size_t bytes : kSizes) {
      read_elsewhere_and_reuse(first_, reader, bytes, true);
      caching::beginAllocateToPool(0, kPool, [](cudaStream_t) { return true; });
      read_elsewhere_and_reuse(first_, reader, bytes, true);
      caching::endAllocateToPool(0, kPool);
      caching::releasePool(0, kPool);
    }
  }
}

TEST_F(PyTorch, TheSameWithoutRecordingIsARace) {
  read_elsewhere_and_reuse(first_, second_, kMiB, false);
  EXPECT_NE(backend().take_faults().find("race"), std::string::npos);
}

TEST_F(PyTorch, ATensorOutlivesItsExternalStreamWhoseHandleIsReused) {
  std::optional<OwnedStream> owner(std::in_place);
  const CUDAStream external = c10::cuda::getStreamFromExternal(Stream(*owner).handle(), 0);
  std::optional<Tensor> tensor(std::in_place, external, kMiB);
  owner.reset();
  owner.emplace();
  ASSERT_EQ(Stream(*owner).handle(), external.stream());
  const CUDAStreamGuard guard(external);
  tensor.reset();
  scribble(external, kMiB);
}

TEST_F(PyTorch, CopyingDataFollowsTheCurrentStream) {
  const Tensor source(first_, kMiB);
  const Tensor copy(first_, kMiB);
  const CUDAStreamGuard guard(first_);
  caching::get()->copy_data(copy.data.get(), source.data.get(), kMiB);
  copy.touch(first_, false);
}

TEST_F(PyTorch, GraphsOnOnePoolShareItsMemoryAndNoOtherTensors) {
  std::vector<Tensor> from_before = scribble(first_, kMiB);
  caching::recordStream(from_before[0].data, second_);
  const auto work = [&] {
    from_before.clear();
    std::optional<Tensor> forked(std::in_place, first_, 4 * kMiB);
    backend().order(first_.stream(), second_.stream());
    forked->touch(second_, false);
    caching::recordStream(forked->data, second_);
    forked.reset();
    scribble(first_, 4 * kMiB);
    backend().order(second_.stream(), first_.stream());
  };
  const Executable one = capture_to_pool(first_, work);
  const size_t live = stats().live_bytes;
  const Executable two = capture_to_pool(first_, work);
  EXPECT_EQ(stats().live_bytes, live);

  caching::releasePool(0, kPool);
  caching::emptyCache();
  const std::vector<Tensor> bystanders = scribble(second_, 4 * kMiB);
  replay(one, first_.stream());
  replay(two, first_.stream());
  caching::releasePool(0, kPool);
  scribble(second_, 4 * kMiB);
}

// As at the start and at the end of a conditional node, from PyTorch 2.12.
TEST_F(PyTorch, ACaptureSurvivesAChangeOfItsFilter) {
  const CUDAStreamGuard guard(first_);
  std::vector<Tensor> from_before = scribble(second_, kMiB);
  // What waits for a device-wide fence tempts the pool to make one.
  CudaAllocator::instance().deallocate(*CudaAllocator::instance().allocate(kMiB, 0), 0);
  caching::beginAllocateToPool(0, kPool, is_capturing);
  const Graph graph = capture(first_.stream(), [&] {
    caching::recordStream(Tensor(second_, kMiB).data, first_);
    caching::endAllocateToPool(0, kPool);
    caching::beginAllocateToPool(0, kPool, is_capturing);
    scribble(first_, 4 * kMiB);
  });
  caching::endAllocateToPool(0, kPool);
  caching::releasePool(0, kPool);
  caching::releasePool(0, kPool);
}

// When cudaStreamEndCapture fails, PyTorch throws without telling its allocator.
TEST_F(PyTorch, MemoryStillReturnsAfterACaptureThatFailed) {
  const CUDAStreamGuard guard(first_);
  for (const bool allocates : {false, true}) {
    caching::beginAllocateToPool(0, kPool, is_capturing);
    capture(first_.stream(), [&] { caching::get()->allocate(allocates ? 1 : 0); });
    const auto use_and_empty = [] {
      ASSERT_EQ(cudaSetDevice(0), cudaSuccess);
      scribble(c10::cuda::getDefaultCUDAStream(0), kMiB);
      CudaAllocator::instance().deallocate(*CudaAllocator::instance().allocate(32 * kMiB, 0), 0);
      caching::emptyCache();
    };
    allocates ? std::thread(use_and_empty).join() : use_and_empty();
    EXPECT_EQ(stats().pending_bytes, 0);
    caching::endAllocateToPool(0, kPool);
    caching::releasePool(0, kPool);
  }
}

// Its free may be cudaFree, which breaks a capture, or an unmapping that does not wait for kernels.
TEST_F(PyTorch, AMemPoolsOwnAllocatorIsNotCalledWhenATensorDies) {
  const auto source = std::make_shared<SourceAllocator>();
  caching::createOrIncrefPool(0, kPool, source);
  caching::beginAllocateToPool(0, kPool, [](cudaStream_t) { return true; });
  std::optional<Tensor> survivor(std::in_place, first_, kMiB);
  caching::endAllocateToPool(0, kPool);
  caching::releasePool(0, kPool);
  caching::releasePool(0, kPool);
  caching::emptyCache(kPool);
  survivor.reset();
  EXPECT_EQ(source->segments, 1);
  caching::emptyCache();
  EXPECT_EQ(source->segments, 0);
}

// Such as a data loader's worker, whose collector finds its parent's garbage.
TEST_F(PyTorch, AForkedChildDropsTensorsWithNoLockAndNoCudaCall) {
  std::optional<Tensor> tensor(std::in_place, first_, kMiB);
  caching::recordStream(tensor->data, c10::cuda::getDefaultCUDAStream(1));
  const pid_t child = fork();
  if (child == 0) {
    const uint64_t calls = fake_cuda::call_count("cuEventCreate");
    tensor.reset();
    _exit(fake_cuda::call_count("cuEventCreate") == calls ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(PyTorch, APrivatePoolRewindsToACheckpoint) {
  caching::beginAllocateToPool(0, kPool, [](cudaStream_t) { return true; });
  std::mt19937 dice(1);
  std::vector<Tensor> tensors;
  const auto churn = [&] {
    for (int step = 0; step < 300; ++step) {
      tensors.emplace_back(first_, 1 + dice() % (size_t{1} << (8 + dice() % 15)));
      if (dice() % 3 != 0) {
        tensors.erase(tensors.begin() + static_cast<ptrdiff_t>(dice() % tensors.size()));
      }
    }
  };
  churn();
  std::unordered_set<void*> live;
  for (const Tensor& tensor : tensors) {
    live.insert(tensor.data.get());
  }
  const int64_t bytes = caching::getDeviceStats(0).allocated_bytes[0].current;
  const auto checkpoint = caching::getCheckpointState(0, kPool);
  churn();
  EXPECT_FALSE(caching::checkPoolLiveAllocations(0, kPool, live));
  tensors.clear();

  const caching::CheckpointDelta delta = caching::setCheckpointPoolState(0, checkpoint);
  EXPECT_TRUE(caching::checkPoolLiveAllocations(0, kPool, live));
  EXPECT_EQ(caching::getDeviceStats(0).allocated_bytes[0].current, bytes);
  size_t in_snapshot = 0;
  for (const caching::SegmentInfo& segment : caching::snapshot(kPool).segments) {
    in_snapshot += segment.allocated_size;
  }
  EXPECT_EQ(in_snapshot, bytes);
  churn();
  for (const Tensor& tensor : tensors) {
    EXPECT_FALSE(live.contains(tensor.data.get()));
  }
  caching::endAllocateToPool(0, kPool);
  caching::releasePool(0, kPool);
}

TEST_F(PyTorch, RunningOutIsItsOwnErrorAndCudnnIsToldWhatFits) {
  caching::setMemoryFraction(1.0 / 256, 0);
  const Tensor kept(first_, 24 * kMiB);
  size_t largest = 0;
  caching::cacheInfo(0, &largest);
  EXPECT_EQ(largest, 40 * kMiB);
  EXPECT_THROW(Tensor(first_, largest + 1), c10::OutOfMemoryError);
  EXPECT_NO_THROW(Tensor(first_, largest));
  EXPECT_EQ(caching::getDeviceStats(0).num_ooms, 1);
}

TEST_F(PyTorch, OnlyTensorsOfTheTagSleepEvenInOnePrivatePool) {
  caching::beginAllocateToPool(0, kPool, [](cudaStream_t) { return true; });
  std::optional<TagScope> scope(std::in_place, "weights");
  const Tensor tagged(first_, 512);
  scope.reset();
  const Tensor plain(first_, 512);
  ASSERT_EQ(sleep_tag(device(), "weights", Contents::Keep), Error::Ok);
  scope.emplace("weights");
  EXPECT_THROW(caching::get()->raw_alloc_with_stream(512, first_.stream()), c10::Error);
  scope.reset();
  caching::endAllocateToPool(0, kPool);
  caching::releasePool(0, kPool);
  EXPECT_TRUE(fake_cuda::physical_extents({tagged.data.get(), 1}).empty());
  plain.touch(first_, true);
  ASSERT_EQ(wake_tag(device(), "weights"), Error::Ok);
  tagged.touch(first_, true);
}

}  // namespace
}  // namespace millpond::test
