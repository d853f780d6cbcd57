// What only the fake driver can stage.

#include <millpond/adapters/nve.h>
#include <millpond/adapters/pmr.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "adapters/refusal.h"
#include "fake_cuda/fake_cuda.h"
#include "support/child_process.h"
#include "support/cuda_backend.h"
#include "support/workload.h"

namespace millpond::test {
namespace {

class NveDriver : public testing::Test {
 protected:
  NveAllocator nve_;
  void* ptr_ = nullptr;
};

TEST_F(NveDriver, ANegativeIndexIsTheCurrentDevice) {
  if (!continues_in_child("FAKE_CUDA_DEVICE_COUNT=2")) {
    return;
  }
  const auto live_on = [](int index) { return pool_stats({DeviceType::CUDA, index})->live_bytes; };
  CUcontext second = nullptr;
  EXPECT_CUDA(cu().primary_ctx_retain(&second, 1));
  for (const int current : {-1, -7}) {
    EXPECT_CUDA(cu().ctx_set_current(second));
    void* named = nullptr;
    EXPECT_EQ(nve_.device_allocate(&named, 2 * kMiB, 0), cudaSuccess);
    EXPECT_EQ(nve_.device_allocate(&ptr_, kMiB, current), cudaSuccess);
    EXPECT_EQ(live_on(0), 2 * kMiB);
    EXPECT_EQ(live_on(1), kMiB);
    EXPECT_EQ(nve_.device_free(named, current), cudaSuccess);
    backend().enter_thread();
    EXPECT_EQ(nve_.device_free(ptr_, current), cudaSuccess);
    EXPECT_EQ(live_on(0) + live_on(1), 0U);
  }
}

TEST_F(NveDriver, WithNoDeviceOnlyHostMemoryWorks) {
  if (!continues_in_child("FAKE_CUDA_DEVICE_COUNT=0")) {
    return;
  }
  EXPECT_EQ(nve_.device_allocate(&ptr_, 1), cudaErrorNoDevice);
  EXPECT_EQ(nve_.device_allocate_async(&ptr_, 1, nullptr, 0), cudaErrorNoDevice);
  ASSERT_EQ(nve_.host_allocate(&ptr_, kMiB), cudaSuccess);
  std::memset(ptr_, 1, kMiB);
  EXPECT_EQ(pool_stats(DeviceType::CPU)->live_bytes, kMiB);
  EXPECT_EQ(nve_.host_free(ptr_), cudaSuccess);
  EXPECT_EQ(pool_stats(DeviceType::CPU)->live_bytes, 0U);
  EXPECT_TRUE(mentions(refusal_of([] { return pinned_resource()->allocate(1); }), "no usable"));
}

TEST_F(NveDriver, ADriversFailureKeepsItsCode) {
  const OwnedStream stream;
  fake_cuda::fail_call(1, CUDA_ERROR_INVALID_HANDLE, "cuStreamIsCapturing", 100);
  EXPECT_EQ(nve_.device_allocate_async(&ptr_, 1, Stream(stream).handle()),
            cudaErrorInvalidResourceHandle);
  fake_cuda::fail_call(0, CUDA_SUCCESS);
}

TEST_F(NveDriver, ABrokenCaptureIsNamed) {
  const OwnedStream owned;
  CUstream stream = Stream(owned).handle();
  EXPECT_CUDA(cu().begin_capture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_NE(cu().stream_synchronize(stream), CUDA_SUCCESS);
  EXPECT_EQ(nve_.device_allocate_async(&ptr_, 1, stream), cudaErrorStreamCaptureInvalidated);
  CUgraph graph = nullptr;
  EXPECT_EQ(cu().end_capture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

// NVE checks its frees in destructors.
TEST_F(NveDriver, AStickyErrorFailsAllocationsAndNotFrees) {
  if (!continues_in_child()) {
    return;
  }
  void* earlier = nullptr;
  ASSERT_EQ(nve_.device_allocate(&earlier, 1), cudaSuccess);
  fake_cuda::raise_sticky_error(CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(nve_.device_allocate(&ptr_, kGiB), cudaErrorIllegalAddress);
  EXPECT_EQ(nve_.host_allocate(&ptr_, 1), cudaErrorIllegalAddress);
  EXPECT_EQ(nve_.device_free(earlier), cudaSuccess);
}

TEST_F(NveDriver, AForkedChildCannotAllocateAndFreesQuietly) {
  void* earlier = nullptr;
  ASSERT_EQ(nve_.device_allocate(&earlier, 1), cudaSuccess);
  const pid_t child = fork();
  if (child == 0) {
    EXPECT_EQ(nve_.device_allocate(&ptr_, 1), cudaErrorInitializationError);
    EXPECT_EQ(nve_.device_free(earlier), cudaSuccess);
    _exit(HasFailure() ? 1 : 0);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(nve_.device_free(earlier), cudaSuccess);
}

}  // namespace
}  // namespace millpond::test
