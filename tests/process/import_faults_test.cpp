// What only the fake driver can show of shared blocks. The process maps its own.

#include <millpond/detail/sharing_calls.h>

#include "fake_cuda/fake_cuda.h"
#include "support/child_process.h"
#include "support/serving.h"

namespace millpond::test {
namespace {

TEST(ImportFaults, AFailedDriverCallOnEitherSideLeavesNothingBehind) {
  for (const char* call : {"cuMemExportToShareableHandle", "cuMemImportFromShareableHandle",
                           "cuMemAddressReserve", "cuMemMap", "cuMemSetAccess"}) {
    for (const uint64_t nth : {1U, 2U}) {
      Block block(40 * kMiB);
      EXPECT_OK(upload(block.data(), pattern(kPage).data(), kPage));
      const detail::SharedBlock shared = must_have(detail::share_block(block.data(), block.size()));
      fake_cuda::fail_call(nth, CUDA_ERROR_UNKNOWN, call);
      const Result<void*> first = detail::open_block(shared.handle, 0);
      EXPECT_EQ(first.ok(), fake_cuda::failed_call() == nullptr) << call;
      fake_cuda::fail_call(0, CUDA_SUCCESS);
      detail::close_block(*first);
      void* open = must_have(detail::open_block(shared.handle, 0));
      EXPECT_TRUE(same_bytes(contents_of(open, kPage), pattern(kPage)));
      detail::close_block(open);
      block.free();
      EXPECT_EQ(trim_down_to(0), 0) << call;
      EXPECT_TRUE(fake_cuda::physical_extents({open, 1}).empty());
    }
  }
}

TEST(ImportFaults, MappedPagesAreOpenedAgainWithNoDriverCallOfTheirOwn) {
  const std::array blocks{Block(500), Block(500)};
  const auto open_and_close = [](const Block& block) {
    const detail::SharedBlock shared = must_have(detail::share_block(block.data(), block.size()));
    detail::close_block(must_have(detail::open_block(shared.handle, 0)));
    return fake_cuda::call_count("cuMemMap");
  };
  const uint64_t mappings = open_and_close(blocks[0]);
  EXPECT_EQ(open_and_close(blocks[1]), mappings);
}

TEST(ImportFaults, PlainSegmentsGetTheDriversHandleOrItsFailure) {
  if (continues_in_child("MILLPOND_VIRTUAL_MEMORY=0")) {
    const std::array blocks{Block(kMiB), Block(kMiB)};
    const auto share = [](const Block& block) { return detail::share_block(block.data(), kMiB); };
    EXPECT_FALSE(detail::is_own_handle(must_have(share(blocks[0])).handle));
    EXPECT_EQ(share(blocks[1])->offset - share(blocks[0])->offset,
              blocks[1].data() - blocks[0].data());
    fake_cuda::fail_call(1, CUDA_ERROR_UNKNOWN, "cuIpcGetMemHandle");
    EXPECT_FALSE(share(blocks[0]).ok());
  }
}

}  // namespace
}  // namespace millpond::test
