// What only the fake driver can show of the staging area.

#include <sched.h>

#include <list>

#include "fake_cuda/fake_cuda.h"
#include "support/child_process.h"
#include "support/transfers.h"

namespace millpond::test {
namespace {

using fake_cuda::call_count;
using fake_cuda::Fence;

size_t pinned_bytes() { return fake_cuda::resources().pinned_bytes; }

void always_fail(const char* call, CUresult code) {
  fake_cuda::fail_call(1, code, call, UINT64_MAX);
}

void expect_every_copy_works() {
  const OwnedStream stream;
  for (const size_t bytes : kSizes) {
    expect_round_trip(bytes);
    expect_round_trip(bytes, stream);
    const Bytes contents = pattern(bytes, 1);
    const Block block(bytes);
    Bytes received(bytes);
    EXPECT_OK(
        allocator().copy_file_to_device(block.data(), ScratchFile(contents).path(), 0, bytes, 0));
    EXPECT_OK(download(received.data(), block.data(), bytes));
    EXPECT_TRUE(same_bytes(received, contents));
  }
  expect_batch_round_trip(300, 1001);
  EXPECT_EQ(backend().take_faults(), "");
}

/// Leaves an upload in flight on each of many streams, which takes all the staging there is.
void expect_staging_of_at_most(size_t bytes) {
  expect_round_trip(1000);
  EXPECT_EQ(pinned_bytes(), 0U);
  const Bytes sent = pattern(kStagedBytes);
  std::list<OwnedStream> streams(8);
  std::vector<Block> blocks;
  for (const OwnedStream& stream : streams) {
    EXPECT_OK(upload(blocks.emplace_back(sent.size()).data(), sent.data(), sent.size(), stream));
  }
  expect_every_copy_works();
  EXPECT_LE(pinned_bytes(), bytes);
  EXPECT_EQ(pinned_bytes() == 0, bytes == 0);
  EXPECT_EQ(pinned_stats()->reserved_bytes, 0U);
  for (const Block& block : blocks) {
    EXPECT_TRUE(same_bytes(contents_of(block), sent));
  }
  EXPECT_OK(trim(device()));
  EXPECT_EQ(pinned_bytes(), 0U);
  EXPECT_EQ(backend().take_faults(), "");
}

TEST(Staging, IsPinnedAtFirstNeedBoundedAndGivenBackByTrim) {
  if (continues_in_child()) {
    expect_staging_of_at_most(64 * kMiB);
  }
}

TEST(Staging, KeepsToTheSizeThatIsSet) {
  if (continues_in_child("MILLPOND_STAGING=2MiB")) {
    expect_staging_of_at_most(2 * kMiB);
  }
}

TEST(Staging, CanBeTurnedOff) {
  if (continues_in_child("MILLPOND_STAGING=0")) {
    expect_staging_of_at_most(0);
  }
}

TEST(Staging, ABadSettingIsNamedByTheCopiesThatNeedIt) {
  if (!is_child()) {
    for (const char* setting : {"lots", "-1", "1MiB"}) {
      continues_in_child(std::string("MILLPOND_STAGING=") + setting);
    }
    return;
  }
  const Block block(kStagedBytes);
  EXPECT_EQ(upload(block.data(), Bytes(block.size()).data(), block.size()), Error::InvalidArgument);
  EXPECT_TRUE(mentions(last_error_message(), "MILLPOND_STAGING"));
  expect_round_trip(1000);
}

TEST(Staging, IsNotUsedForPinnedMemory) {
  if (continues_in_child()) {
    const Bytes sent = pattern(kStagedBytes);
    EXPECT_TRUE(same_bytes(contents_of(block_with(sent)), sent));
    EXPECT_EQ(call_count("cuMemcpyAsync"), 2U);
    EXPECT_EQ(pinned_bytes(), pinned_stats()->reserved_bytes);
  }
}

TEST(Staging, CopiesStillWorkWhenPinningFails) {
  if (continues_in_child()) {
    always_fail("cuMemHostRegister", CUDA_ERROR_OUT_OF_MEMORY);
    expect_every_copy_works();
    EXPECT_STREQ(fake_cuda::failed_call(), "cuMemHostRegister");
    EXPECT_EQ(allocator().allocate_host(100).error(), Error::MemoryAllocationFailed);
  }
}

TEST(Staging, ABatchTakesAFewLaunchesAndNoCopies) {
  if (continues_in_child()) {
    expect_batch_round_trip(1000, 4 * kKiB);
    EXPECT_EQ(call_count("cuMemcpyAsync"), 0U);
    EXPECT_LE(call_count("cuLaunchKernel"), 100U);
    EXPECT_EQ(call_count("cuModuleLoadData"), 1U);
  }
}

TEST(Staging, BatchesStillWorkWithNoKernel) {
  if (continues_in_child()) {
    always_fail("cuModuleLoadData", CUDA_ERROR_INVALID_PTX);
    expect_every_copy_works();
    EXPECT_STREQ(fake_cuda::failed_call(), "cuModuleLoadData");
    EXPECT_EQ(call_count("cuLaunchKernel"), 0U);
  }
}

TEST(Staging, AMissingWaitWouldBeCaught) {
  if (!continues_in_child("MILLPOND_STAGING=2MiB")) {
    return;
  }
  // With workers, timing would decide whether the ring's events are queried or waited for.
  cpu_set_t one_core;
  CPU_ZERO(&one_core);
  CPU_SET(static_cast<size_t>(sched_getcpu()), &one_core);
  ASSERT_EQ(sched_setaffinity(0, sizeof(one_core), &one_core), 0);
  const Bytes sent = pattern(past_the_ring());
  const Block source = block_with(sent);
  const Block target(sent.size());
  for (const Fence fence : {Fence::EventQuery, Fence::EventSynchronize}) {
    fake_cuda::ignore(fence);
    EXPECT_OK(upload(target.data(), sent.data(), sent.size()));
    EXPECT_TRUE(mentions(backend().take_faults(), "changed under queued work"));
    Bytes received(sent.size());
    EXPECT_OK(download(received.data(), source.data(), sent.size()));
    EXPECT_FALSE(same_bytes(received, sent));
    backend().take_faults();
  }
}

}  // namespace
}  // namespace millpond::test
