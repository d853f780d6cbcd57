// Legacy IPC between two programs.

#include "fixture.h"
#include "support/partner.h"

namespace millpond::test {
namespace {

/// As a program passes a part of an allocation.
struct Part {
  CUipcMemHandle handle{};
  size_t offset = 0;
  size_t size = 0;
  size_t whole_size = 0;
};

TEST_F(Hooked, LegacyIpcMapsTheWholeAllocationInAnotherProgram) {
  starts();
  if (is_child()) {
    for (Part part; (part = hear<Part>(socket_to_parent())).size != 0;) {
      CUdeviceptr start = 0;
      ASSERT_EQ(cuIpcOpenMemHandle(&start, part.handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
                CUDA_SUCCESS);
      CUdeviceptr base = 0;
      size_t size = 0;
      EXPECT_CUDA(cuMemGetAddressRange(&base, &size, start + part.offset));
      EXPECT_EQ(base, start);
      EXPECT_EQ(size, part.whole_size);
      check(stream(), start + part.offset, part.size, 1);
      make_late(stream());
      fill(stream(), start + part.offset, part.size, 2);
      EXPECT_CUDA(cuIpcCloseMemHandle(start));
      EXPECT_CUDA(cuStreamQuery(stream()));
      tell(socket_to_parent(), true);
    }
    return;
  }
  Partner partner;
  for (const size_t size : {size_t{1024}, kMiB, 40 * kMiB}) {
    const CUdeviceptr neighbour = allocate(size);
    const CUdeviceptr start = allocate(size);
    fill(stream(), start, size / 2, 1);
    fill(stream(), start + size / 2, size / 2, 1);
    EXPECT_CUDA(cuStreamSynchronize(stream()));
    EXPECT_EQ(attribute_of<int>(start, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE), 1);
    Part part{.offset = size / 2, .size = size / 2, .whole_size = size};
    EXPECT_CUDA(cuIpcGetMemHandle(&part.handle, start + part.offset));
    tell(partner.socket(), part);
    ASSERT_TRUE(hear<bool>(partner.socket()));
    check(stream(), start, part.offset, 1);
    check(stream(), start + part.offset, part.size, 2);
    EXPECT_CUDA(cuMemFree(start));
    EXPECT_CUDA(cuMemFree(neighbour));
  }
  partner.expect_end(0);
}

}  // namespace
}  // namespace millpond::test
