// The device-wide event, which would break a capture, beside each way of beginning one.

#include "fixture.h"

namespace millpond::test {
namespace {

class PyTorchCapture : public PyTorch {
 protected:
  // What waits for that event tempts a miss to record one.
  void SetUp() override { leave_frees(); }
  static void leave_frees(c10::DeviceIndex device = 0) {
    scribble(c10::cuda::getDefaultCUDAStream(device), kMiB);
  }

  // As when CuPy captures one of PyTorch's streams.
  Executable capture_for_another_library(const std::function<void()>& work) {
    BoundStream bound = bind(first_.stream());
    bound.begin_capture();
    const Graph graph = capture(first_.stream(), work);
    bound.end_capture();
    return instantiate(graph);
  }

  CUDAStreamGuard current_{first_};
};

TEST_F(PyTorchCapture, AMissOnAnotherThreadBreaksNoneThatHasYetToAllocate) {
  const auto miss = [&] {
    on_another_thread([&] {
      scribble(second_, 2 * kMiB);
      scribble(third_, 3 * kMiB);
      scribble(Stream(third_), kMiB, false);
      caching::emptyCache();
    });
  };
  capture_to_pool(first_, miss);
  caching::releasePool(0, kPool);
  capture_for_another_library(miss);
}

TEST_F(PyTorchCapture, AMissBreaksNoUnannouncedCaptureOfItsOwnStream) {
  const auto miss = [&] { const Tensor tensor(first_, 256 * kMiB); };
  capture(first_.stream(), miss);
  leave_frees();
  {
    const TagScope tag("tag");
    capture(first_.stream(), miss);
  }
  leave_frees();
  const PoolScope scope;
  capture(first_.stream(), miss);
}

TEST_F(PyTorchCapture, AMissOnAnotherDeviceThatHasJoinedBreaksNone) {
  const CUDAStream far = c10::cuda::getStreamFromPool(false, 1);
  leave_frees(1);
  capture_to_pool(first_, [&] {
    order(first_, far);
    on_another_thread([] { scribble(c10::cuda::getStreamFromPool(false, 1), 2 * kMiB); });
    order(far, first_);
  });
  caching::releasePool(0, kPool);
}

TEST_F(PyTorchCapture, WhatAWarmUpFreedServesTheCapture) {
  ASSERT_OK(set_memory_limit(device(), 400 * kMiB));
  const auto step = [&] { const Tensor tensor(first_, 256 * kMiB); };
  step();
  capture_to_pool(first_, step);
  caching::releasePool(0, kPool);
}

TEST_F(PyTorchCapture, AnotherLibrarysKeepsTheTensorsThatItUses) {
  std::vector<Tensor> from_before;
  from_before.emplace_back(first_, kMiB);
  caching::recordStream(from_before.emplace_back(second_, kMiB).data, first_);
  synchronize();
  const Executable graph = capture_for_another_library([&] {
    for (const Tensor& tensor : from_before) {
      tensor.touch(first_, true);
    }
    from_before.clear();
    scribble(first_, kMiB);
  });
  caching::emptyCache();
  const std::vector<Tensor> bystanders = scribble(second_, kMiB);
  replay(graph, first_.stream());
}

}  // namespace
}  // namespace millpond::test
