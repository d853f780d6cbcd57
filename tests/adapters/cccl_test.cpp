#define LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE

#include <millpond/adapters/cccl.h>
#include <millpond/adapters/thrust.h>

#include <stdexcept>

#include "adapters/refusal.h"
#include "contract/contract.h"
#include "support/graphs.h"

namespace millpond::test {
namespace {

namespace mr = ::cuda::mr;

/// Calls a resource as this version of CCCL does, through its type-erased reference.
struct Caller {
#if CCCL_VERSION >= 3001000
  static_assert(mr::resource_with<CcclResource, mr::device_accessible>);
  static_assert(!mr::resource_with<CcclResource, mr::host_accessible>);
  void* allocate(size_t bytes) { return resource.allocate_sync(bytes, 256); }
  void* allocate(size_t bytes, Stream on) { return resource.allocate(on.handle(), bytes, 256); }
  void free(void* ptr) { resource.deallocate_sync(ptr, 0, 256); }
  void free(void* ptr, Stream on) { resource.deallocate(on.handle(), ptr, 0, 256); }
  mr::resource_ref<mr::device_accessible> resource;
#else
  static_assert(mr::async_resource_with<CcclResource, mr::device_accessible>);
  static_assert(!mr::async_resource_with<CcclResource, mr::host_accessible>);
  void* allocate(size_t bytes) { return resource.allocate(bytes, 256); }
  void* allocate(size_t bytes, Stream on) {
    return resource.allocate_async(bytes, 256, on.handle());
  }
  void free(void* ptr) { resource.deallocate(ptr, 0, 256); }
  void free(void* ptr, Stream on) { resource.deallocate_async(ptr, 0, 256, on.handle()); }
  mr::async_resource_ref<mr::device_accessible> resource;
#endif
};

class Cccl : public Contract {
 protected:
  /// Frees a block under a kernel on `stream_`, and looks for early reuse.
  template <typename Free>
  void free_under_a_kernel(Block block, Free free) {
    const size_t bytes = block.size();
    block.fill(stream_);
    backend().synchronize(stream_);
    const Stall stall(stream_);
    block.check(stream_);
    free(block.release());
    EXPECT_EQ(stats().live_bytes, 0U);
    scribble(other_, bytes);
    scribble(other_, bytes, false);
    backend().synchronize(other_);
  }

  CcclResource resource_;
  Caller cccl_{resource_};
};

TEST_F(Cccl, NeitherFreeLetsBytesBeReusedUnderAKernel) {
  for (const size_t bytes : kSizes) {
    free_under_a_kernel({cccl_.allocate(bytes), bytes}, [&](void* ptr) { cccl_.free(ptr); });
    free_under_a_kernel({cccl_.allocate(bytes, stream_), bytes},
                        [&](void* ptr) { cccl_.free(ptr, stream_); });
  }
}

TEST_F(Cccl, StreamOrderedCallsMayBeCaptured) {
  const Graph graph = capture(stream_, [&] {
    Block block(cccl_.allocate(kMiB, stream_), kMiB);
    block.use(stream_);
    cccl_.free(block.release(), stream_);
  });
  replay_among_bystanders(instantiate(graph));
}

TEST_F(Cccl, AlignmentIsKeptAndZeroBytesAreNull) {
  const Block small(1);
  const std::array blocks{resource_.allocate_sync(1, kMiB),
                          resource_.allocate(Stream(stream_).handle(), 1, kMiB)};
  for (void* block : blocks) {
    EXPECT_EQ(reinterpret_cast<uintptr_t>(block) % kMiB, 0U);
    resource_.deallocate_sync(block, 1, kMiB);
  }
  EXPECT_EQ(resource_.allocate_sync(0), nullptr);
}

TEST_F(Cccl, FailedAllocationsThrowTheirCauseAndFailedFreesAreLogged) {
  ASSERT_OK(set_memory_limit(device(), 16 * kMiB));
  EXPECT_TRUE(mentions(refusal_of([&] { return cccl_.allocate(kGiB); }), "limit 16"));
  EXPECT_TRUE(mentions(refusal_of([&] { return cccl_.allocate(kGiB, stream_); }), "limit 16"));
  EXPECT_TRUE(mentions(refusal_of([] { return CcclResource(99).allocate_sync(1); }), "device 99"));

  const BasicCcclResource<std::length_error> custom;
  EXPECT_TRUE(mentions(refusal_of<std::length_error>([&] { return custom.allocate_sync(kGiB); }),
                       "out of memory"));
  EXPECT_TRUE(mentions(refusal_of([&] { return custom.allocate_sync(1, 3); }), "alignment"));

  cccl_.free(this);
  cccl_.free(this, stream_);
  EXPECT_EQ(log_.take().size(), 2U);
}

TEST_F(Cccl, HandlesAreEqualWhenMadeAlike) {
  EXPECT_TRUE(CcclResource() == CcclResource(-1));
  EXPECT_TRUE(CcclResource(0) != CcclResource(1));
  const ThrustAllocator<int> ordered(stream_);
  EXPECT_TRUE(ordered == ThrustAllocator<double>(ordered));
  EXPECT_TRUE(ordered != ThrustAllocator<int>(other_));
  EXPECT_TRUE(ThrustAllocator<>() != ThrustAllocator<>(nullptr));
}

TEST_F(Cccl, ThrustsAllocatorIsSafeWithAStreamAndWithNone) {
  for (const auto thrust : {ThrustAllocator<int>(), ThrustAllocator<int>(stream_)}) {
    free_under_a_kernel({thrust.allocate(kMiB).get(), kMiB * sizeof(int)}, [&](void* ptr) {
      EXPECT_EQ(stats().live_bytes, kMiB * sizeof(int));
      thrust.deallocate(::thrust::device_ptr<int>(static_cast<int*>(ptr)), kMiB);
    });
  }
}

TEST_F(Cccl, ThrustsAllocatorReusesTemporariesWhileItsStreamIsBusy) {
  const ThrustAllocator<> temporaries(stream_);
  const Stall stall(stream_);
  const auto first = temporaries.allocate(kMiB);
  temporaries.deallocate(first, kMiB);
  const auto second = temporaries.allocate(kMiB);
  temporaries.deallocate(second, kMiB);
  EXPECT_TRUE(first == second);
}

TEST_F(Cccl, ThrustsAllocatorRefusesTooMuch) {
  const ThrustAllocator<double> doubles;
  EXPECT_TRUE(
      mentions(refusal_of([&] { return doubles.allocate(SIZE_MAX / 8); }), "out of memory"));
  EXPECT_THROW(static_cast<void>(doubles.allocate(SIZE_MAX / 8 + 2)), std::bad_array_new_length);
}

}  // namespace
}  // namespace millpond::test
