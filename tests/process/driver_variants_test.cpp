#include "fake_cuda/fake_cuda.h"
#include "support/child_process.h"
#include "support/contexts.h"
#include "support/cuda_backend.h"
#include "support/every_call.h"
#include "support/workload.h"

namespace millpond::test {
namespace {

void expect_a_working_fallback() {
  const Result<DeviceInfo> info = device_info(device());
  ASSERT_OK(info.error());
  EXPECT_FALSE(info->virtual_memory);
  EXPECT_STRNE(info->fallback_reason, "");
  const OwnedStream stream;
  for (const size_t bytes : kSizes) {
    scribble(stream, bytes);
  }
  EXPECT_EQ(fake_cuda::resources().mappings, 0U);
  EXPECT_EQ(fake_cuda::physical_bytes(0), stats().reserved_bytes);
  make_every_call(0, stream);
  EXPECT_EQ(fake_cuda::physical_bytes(0), 0U);
  EXPECT_EQ(backend().take_faults(), "");
}

TEST(Fallback, IsTakenWhenTheDriverHasNoVirtualMemory) {
  if (continues_in_child("FAKE_CUDA_VIRTUAL_MEMORY=0")) {
    expect_a_working_fallback();
  }
}

TEST(Fallback, IsTakenWhenTheDriverRefusesALargeReservation) {
  if (continues_in_child("FAKE_CUDA_LARGEST_RESERVATION=1073741824")) {
    expect_a_working_fallback();
  }
}

TEST(Integrated, GrowthIsTriedThoughTheDriverReportsLittleFree) {
  if (!continues_in_child(
          "FAKE_CUDA_DEVICE_BYTES=2147483648 FAKE_CUDA_PAGE_CACHE_BYTES=2000000000")) {
    return;
  }
  Result<GrowableBuffer> buffer = GrowableBuffer::create(kGiB, device());
  EXPECT_OK(buffer->resize(512 * kMiB));
  const Block block(kGiB);
  EXPECT_EQ(allocator().allocate(kGiB, 0).error(), Error::MemoryAllocationFailed);
}

TEST(CreatedContext, IsSeenWhenItsFirstCallIsAFreeOnARecycledHandle) {
  if (!continues_in_child("")) {
    return;
  }
  CUstream handle = nullptr;
  Block block;
  {
    const OwnedStream old;
    handle = Stream(old).handle();
    // Enough that the stream no longer records an event at every free.
    for (int pair = 0; pair < 1000; ++pair) {
      allocator().deallocate_async(*allocator().allocate_async(kMiB, 0, old), 0, old);
    }
    block = Block(old, kMiB);
    backend().synchronize(old);
  }
  const OwnedContext context(ContextKind::Created);
  std::optional<OwnedStream> heir;
  context.run([&] {
    heir.emplace();
    ASSERT_EQ(Stream(*heir).handle(), handle);
    block.fill(*heir);
    block.free(*heir);
  });
  EXPECT_OK(trim(device()));
  EXPECT_EQ(backend().take_faults(), "");
}

TEST(SeveralDevices, CopiesBetweenThemNeedNoPeerAccess) {
  if (!continues_in_child("FAKE_CUDA_DEVICE_COUNT=2")) {
    return;
  }
  for (const size_t bytes : kSizes) {
    Block here(bytes);
    void* there = *allocator().allocate(bytes, 1);
    here.fill({});
    const uint8_t value = here.value();
    EXPECT_OK(allocator().copy_device_to_device(there, here.data(), bytes, 0));
    here.fill({});
    fake_cuda::fail_call(1, CUDA_ERROR_UNKNOWN, "cuMemcpyPeerAsync");
    EXPECT_EQ(allocator().copy_device_to_device_async(here.data(), there, bytes, 0, {}),
              Error::Internal);
    EXPECT_OK(allocator().copy_device_to_device_async(here.data(), there, bytes, 0, {}));
    backend().check({}, here.data(), bytes, value);
    EXPECT_EQ(backend().take_faults(), "");
  }
}

TEST(SeveralDevices, EachCallGoesToTheOneNamedAndLeavesTheCurrentOne) {
  if (!continues_in_child("FAKE_CUDA_DEVICE_COUNT=2")) {
    return;
  }
  const auto current_device = [] {
    return DeviceMemoryBuffer::create(0, DeviceType::CUDA, -1)->device().index();
  };
  backend().enter_thread();
  make_every_call(1, {});
  EXPECT_EQ(current_device(), 0);
  EXPECT_EQ(stats().allocations, 0U);

  CUcontext second = nullptr;
  EXPECT_CUDA(cu().primary_ctx_retain(&second, 1));
  EXPECT_CUDA(cu().ctx_set_current(second));
  make_every_call(0, {});
  EXPECT_EQ(current_device(), 1);
  const Result<void*> block = allocator().allocate(kMiB, -1);
  EXPECT_EQ(fake_cuda::physical_bytes(0), 0U);
  EXPECT_GE(fake_cuda::physical_bytes(1), kMiB);

  // Free needs only the pointer, even when the current device has changed.
  backend().enter_thread();
  allocator().deallocate(*block, -1);
  EXPECT_EQ(pool_stats({DeviceType::CUDA, 1})->live_bytes, 0U);
  EXPECT_EQ(backend().take_faults(), "");
}

}  // namespace
}  // namespace millpond::test
