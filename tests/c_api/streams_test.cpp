// That each call's stream reaches the pool, by the fake driver's check of order.

#include <gtest/gtest.h>
#include <millpond/c_api.h>

#include "fake_cuda/fake_cuda.h"

extern "C" void free_on_own_null_stream(void* ptr);
extern "C" millpond_error_t allocate_on_own_null_stream(void** ptr, size_t nbytes);

namespace {

constexpr millpond_device_t kGpu{MILLPOND_DEVICE_CUDA, 0};
constexpr size_t kBytes = 1 << 20;

class CStreams : public testing::Test {
 protected:
  void SetUp() override {
    CUcontext context = nullptr;
    ASSERT_EQ(cuInit(0), CUDA_SUCCESS);
    ASSERT_EQ(cuDevicePrimaryCtxRetain(&context, 0), CUDA_SUCCESS);
    ASSERT_EQ(cuCtxSetCurrent(context), CUDA_SUCCESS);
    ASSERT_EQ(cuStreamCreate(&busy_, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
    ASSERT_EQ(cuStreamCreate(&other_, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  }
  void TearDown() override {
    EXPECT_EQ(millpond_trim(kGpu), MILLPOND_OK);
    EXPECT_EQ(fake_cuda::take_violations(), std::vector<std::string>());
  }

  static void write(CUstream stream, void* ptr) {
    EXPECT_EQ(fake_cuda::launch(stream, {}, {{ptr, kBytes}}), CUDA_SUCCESS);
  }
  static void* written_block(CUstream stream) {
    void* ptr = nullptr;
    EXPECT_EQ(millpond_allocate_async(&ptr, kBytes, 0, kGpu, stream), MILLPOND_OK);
    write(stream, ptr);
    return ptr;
  }

  CUstream busy_ = nullptr;
  CUstream other_ = nullptr;
};

TEST_F(CStreams, OnlyTheFreeingStreamReusesABusyBlock) {
  void* first = written_block(busy_);
  millpond_deallocate_async(first, kGpu, busy_);
  void* elsewhere = written_block(other_);
  EXPECT_EQ(written_block(busy_), first);
  millpond_deallocate(first, kGpu);
  millpond_deallocate(elsewhere, kGpu);
}

TEST_F(CStreams, ADeclaredUseHoldsTheBlock) {
  void* ptr = nullptr;
  ASSERT_EQ(millpond_allocate(&ptr, kBytes, 0, kGpu), MILLPOND_OK);
  write(busy_, ptr);
  EXPECT_EQ(millpond_declare_use(ptr, kGpu, busy_), MILLPOND_OK);
  millpond_deallocate_async(ptr, kGpu, other_);
  millpond_deallocate(written_block(other_), kGpu);
}

TEST_F(CStreams, CopiesRunOnTheirStream) {
  void* host = nullptr;
  ASSERT_EQ(millpond_allocate_host(&host, kBytes, 0, kGpu.type), MILLPOND_OK);
  void* from = written_block(busy_);
  void* to = written_block(busy_);
  EXPECT_EQ(millpond_copy_host_to_device_async(from, host, kBytes, kGpu, busy_), MILLPOND_OK);
  EXPECT_EQ(millpond_copy_device_to_device_async(to, from, kBytes, kGpu, busy_), MILLPOND_OK);
  EXPECT_EQ(millpond_copy_device_to_host_async(host, to, kBytes, kGpu, busy_), MILLPOND_OK);
  millpond_deallocate(from, kGpu);
  millpond_deallocate(to, kGpu);
  millpond_deallocate_host(host, kGpu.type);
}

TEST_F(CStreams, OnnxRuntimeMayFreeUnderARunningKernel) {
  for (CUstream stream : {busy_, other_, busy_}) {
    void* ptr = millpond_gpu_external_alloc(kBytes);
    write(stream, ptr);
    millpond_gpu_external_free(ptr);
  }
}

TEST_F(CStreams, NullFollowsTheCallersSourceFile) {
  void* first = written_block(CU_STREAM_PER_THREAD);
  free_on_own_null_stream(first);
  void* legacy = written_block(nullptr);
  void* again = nullptr;
  EXPECT_EQ(allocate_on_own_null_stream(&again, kBytes), MILLPOND_OK);
  EXPECT_NE(legacy, first);
  EXPECT_EQ(again, first);
  millpond_deallocate(legacy, kGpu);
  millpond_deallocate(again, kGpu);
}

TEST_F(CStreams, AnAnnouncedCaptureKeepsItsMemoryForTheGraph) {
  millpond_bound_stream_t* bound = nullptr;
  void* ptr = nullptr;
  CUgraph graph = nullptr;
  millpond_pool_stats_t stats{.struct_size = sizeof stats};
  ASSERT_EQ(millpond_bound_stream_bind(&bound, kGpu, busy_), MILLPOND_OK);
  EXPECT_EQ(millpond_bound_stream_begin_capture(bound), MILLPOND_OK);
  ASSERT_EQ(cuStreamBeginCapture(busy_, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
  EXPECT_EQ(millpond_bound_stream_allocate(bound, &ptr, kBytes, 0), MILLPOND_OK);
  millpond_bound_stream_deallocate(bound, ptr);
  ASSERT_EQ(cuStreamEndCapture(busy_, &graph), CUDA_SUCCESS);
  EXPECT_EQ(millpond_bound_stream_end_capture(bound), MILLPOND_OK);
  EXPECT_EQ(millpond_pool_stats(kGpu, &stats), MILLPOND_OK);
  EXPECT_GE(stats.graph_bytes, kBytes);
  EXPECT_EQ(cuGraphDestroy(graph), CUDA_SUCCESS);
  millpond_bound_stream_destroy(bound);
}

}  // namespace
