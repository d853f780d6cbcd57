#include <millpond/cuda.h>

#include <thread>

#include "contract/contract.h"
#include "support/cuda_backend.h"
#include "support/every_call.h"

namespace millpond::test {
namespace {

using CudaState = Contract;

CUcontext current_context() {
  CUcontext context = nullptr;
  EXPECT_CUDA(cu().ctx_get_current(&context));
  return context;
}

TEST_F(CudaState, NoCallChangesTheCurrentContext) {
  CUcontext before = current_context();
  make_every_call(0, stream_);
  EXPECT_EQ(current_context(), before);
}

TEST_F(CudaState, AThreadWithNoContextCanMakeEveryCallAndStillHasNone) {
  for (const Stream stream : {Stream(stream_), Stream(), per_thread_stream()}) {
    std::thread([&] {
      make_every_call(0, stream);
      make_every_call(-1, stream);
      EXPECT_EQ(current_context(), nullptr);
    }).join();
  }
}

TEST_F(CudaState, HostMemoryIsPinnedAndNotInterchangeableWithDeviceMemory) {
  const Block block(100);
  void* host = *allocator().allocate_host(100);
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  unsigned type = 0;
  void* answer = &type;
  EXPECT_CUDA(
      cu().pointer_get_attributes(1, &attribute, &answer, reinterpret_cast<CUdeviceptr>(host)));
  EXPECT_EQ(type, CU_MEMORYTYPE_HOST);

  allocator().deallocate(host, 0);
  allocator().deallocate_host(block.data());
  EXPECT_EQ(log_.take().size(), 2U);
  allocator().deallocate_host(host);
}

TEST_F(CudaState, TheStaticCallsUseThePoolAndCopyInEveryDirection) {
  cudaStream_t stream = Stream(stream_).handle();
  for (const bool infer : {false, true}) {
    const auto copy = [&](void* dst, const void* src, cudaMemcpyKind direction) {
      EXPECT_OK(CudaAllocator::memcpy_async(dst, src, sizeof(uint64_t),
                                            infer ? cudaMemcpyDefault : direction, stream));
    };
    Block block(CudaAllocator::allocate_async(512, 0, stream), 512);
    EXPECT_EQ(stats().live_bytes, 512U);
    const uint64_t sent = infer ? 0x1122334455667788 : 0x8877665544332211;
    uint64_t received = 0;
    copy(block.data(), &sent, cudaMemcpyHostToDevice);
    copy(block.data() + 256, block.data(), cudaMemcpyDeviceToDevice);
    copy(&received, block.data() + 256, cudaMemcpyDeviceToHost);
    CudaAllocator::deallocate_async(block.release(), 0, stream);
    backend().synchronize(stream_);
    EXPECT_EQ(received, sent);
  }
}

using FullDevice = PooledContract;

TEST_F(FullDevice, CachedMemoryIsUsedAndRunningOutIsRecoverable) {
  constexpr size_t kLeft = 256 * kMiB;
  CUdeviceptr ballast = 0;
  ASSERT_EQ(cu().mem_alloc(&ballast, round_down(driver_free_bytes() - kLeft, 2 * kMiB)),
            CUDA_SUCCESS);
  {
    std::vector<Block> blocks = exhaust(stream_, 4 * kMiB);
    EXPECT_TRUE(mentions(last_error_message(), "free"));
    EXPECT_GE(blocks.size() * 4 * kMiB, kLeft * 3 / 4);
    for (Block& block : blocks) {
      block.free(stream_);
    }
    use_temporary(other_, kLeft * 3 / 4);
    EXPECT_EQ(allocator().allocate(2 * kLeft, 0).error(), Error::MemoryAllocationFailed);
    use_temporary(stream_, 1000);
  }
  EXPECT_CUDA(cu().mem_free(ballast));
  use_temporary(stream_, 2 * kLeft);
}

}  // namespace
}  // namespace millpond::test
