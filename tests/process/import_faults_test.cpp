// What only the fake driver can show of shared blocks. The process maps its own.

#include <millpond/detail/sharing_calls.h>

#include <future>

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

void* open_own(const void* data, size_t size) {
  const detail::SharedBlock shared = must_have(detail::share_block(const_cast<void*>(data), size));
  return must_have(detail::open_block(shared.handle, 0));
}

TEST(ImportFaults, ACloseDoesNotWaitForWorkThatCameAfterIt) {
  const std::array blocks{Block(500), Block(500)};
  const OwnedStream earlier;
  const OwnedStream later;
  std::optional<Stall> before(std::in_place, earlier);
  auto closing = std::async(std::launch::async, detail::close_block, open_own(blocks[0].data(), 1));
  while (fake_cuda::blocked_threads() == 0) {
    std::this_thread::yield();
  }
  void* neighbour = open_own(blocks[1].data(), 1);
  {
    const Stall after(later);
    before.reset();
    EXPECT_EQ(closing.wait_for(std::chrono::seconds(2)), std::future_status::ready);
  }
  detail::close_block(neighbour);
}

TEST(ImportFaults, TheCloseOfALargeBlockWaitsThoughItsPagesHaveOtherUsers) {
  const Block whole(4 * kMiB);
  const OwnedStream stream;
  void* first = open_own(whole.data(), 3 * kMiB);
  void* second = open_own(whole.data() + kMiB, 3 * kMiB);
  ASSERT_EQ(static_cast<char*>(first) + kMiB, second);
  EXPECT_EQ(fake_cuda::launch(Stream(stream).handle(), {{first, kMiB}}, {}), CUDA_SUCCESS);
  detail::close_block(first);
  fake_cuda::host_write({whole.data(), kMiB});
  EXPECT_EQ(backend().take_faults(), "");
  detail::close_block(second);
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
