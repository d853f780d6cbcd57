#include <atomic>
#include <cstring>
#include <thread>

#include "contract/contract.h"
#include "support/graphs.h"
#include "support/transfers.h"

namespace millpond::test {
namespace {

using CopyOrder = Contract;
using Transfer = std::function<Error(void* dst, const void* src, size_t bytes)>;

std::vector<Copy> in_pieces(void* dst, const void* src, size_t bytes) {
  constexpr size_t kPiece = 4 * kKiB;
  std::vector<Copy> pieces;
  for (size_t at = 0; at < bytes; at += kPiece) {
    pieces.push_back({static_cast<uint8_t*>(dst) + at, static_cast<const uint8_t*>(src) + at,
                      std::min(kPiece, bytes - at)});
  }
  return pieces;
}

/// Compares `host` as it is now with the block as it is once all work has ended.
void expect_arrived(const Bytes& host, const Block& block) {
  const Bytes on_return(host.begin(), host.end());
  backend().synchronize_device();
  EXPECT_EQ(on_return.front(), block.value());
  EXPECT_TRUE(same_bytes(on_return, contents_of(block)));
}

/// Runs `body` for a direct size and a staged one, on each stream that `cudaMemcpy` follows.
void for_each_late_writer(const std::function<void(Block&)>& body) {
  for (const Stream earlier : {Stream(), per_thread_stream()}) {
    for (const size_t bytes : {size_t{20'000}, kStagedBytes}) {
      Block block(bytes);
      delay(earlier);
      block.fill(earlier);
      body(block);
      EXPECT_EQ(backend().take_faults(), "") << bytes << " bytes";
    }
  }
}

TEST_F(CopyOrder, BlockingUploadsFollowEarlierWorkAndHaveArrivedOnReturn) {
  const ScratchFile file(Bytes(kStagedBytes, 255));
  const std::array<Transfer, 3> uploads{
      [](void* dst, const void* src, size_t bytes) { return upload(dst, src, bytes); },
      [](void* dst, const void* src, size_t bytes) {
        return allocator().copy_host_to_device_batch(in_pieces(dst, src, bytes), 0);
      },
      [&](void* dst, const void* /*src*/, size_t bytes) {
        return allocator().copy_file_to_device(dst, file.path(), 0, bytes, 0);
      }};
  for (const Transfer& send : uploads) {
    for_each_late_writer([&](Block& block) {
      EXPECT_OK(send(block.data(), Bytes(block.size(), 255).data(), block.size()));
      backend().check(stream_, block.data(), block.size(), 255);
    });
  }
}

TEST_F(CopyOrder, BlockingDownloadsFollowEarlierWorkAndHaveArrivedOnReturn) {
  for (const bool batched : {false, true}) {
    for_each_late_writer([&](Block& block) {
      Bytes host(block.size());
      const std::vector<Copy> pieces = in_pieces(host.data(), block.data(), block.size());
      EXPECT_OK(batched ? allocator().copy_device_to_host_batch(pieces, 0)
                        : download(host.data(), block.data(), block.size()));
      expect_arrived(host, block);
    });
  }
}

TEST_F(CopyOrder, AsynchronousCopiesKeepTheirPlaceOnTheStreamAndAreDoneWithTheHeapOnReturn) {
  for (const size_t bytes : {size_t{500}, kStagedBytes, past_the_ring()}) {
    Block block(stream_, bytes);
    Bytes host(bytes, 255);
    delay(stream_);
    block.use(stream_);
    EXPECT_OK(upload(block.data(), host.data(), bytes, stream_));
    std::memset(host.data(), 0, bytes);
    backend().check(stream_, block.data(), bytes, 255);
    delay(stream_);
    block.fill(stream_);
    EXPECT_OK(download(host.data(), block.data(), bytes, stream_));
    expect_arrived(host, block);
  }
}

TEST_F(CopyOrder, ASmallUploadDoesNotWaitForItsStream) {
  if (staging_is_off()) {
    GTEST_SKIP() << "only a staged upload can return early";
  }
  const Block block(stream_, 64 * kKiB);
  const Stall stall(stream_);
  for (uint8_t value = 1; value <= 3; ++value) {
    EXPECT_OK(upload(block.data(), Bytes(block.size(), value).data(), block.size(), stream_));
    backend().check(stream_, block.data(), block.size(), value);
  }
}

TEST_F(CopyOrder, AnUploadBehindAStalledStreamHoldsUpNoOtherCopy) {
  if (staging_is_off()) {
    GTEST_SKIP() << "only a staged upload can return early";
  }
  // Loading the kernel may wait for the whole device.
  expect_batch_round_trip(100, 100);
  const Bytes sent = pattern(1000);
  const Block block(stream_, sent.size());
  {
    const Stall stall(stream_);
    EXPECT_OK(upload(block.data(), sent.data(), sent.size(), stream_));
    expect_round_trip(past_the_ring(), other_);
    expect_round_trip(kStagedBytes);
    expect_batch_round_trip(100, 100);
  }
  backend().synchronize(stream_);
  EXPECT_TRUE(same_bytes(contents_of(block), sent));
}

TEST_F(CopyOrder, ACallerThatWaitsForAStalledStreamHoldsUpNoOtherCaller) {
  const Bytes sent = pattern(kStagedBytes);
  const Block block = block_with(sent);
  Bytes received(sent.size());
  std::thread waiter;
  {
    const Stall stall(stream_);
    std::atomic<bool> started{false};
    waiter = std::thread([&] {
      backend().enter_thread();
      started = true;
      EXPECT_OK(download(received.data(), block.data(), block.size(), stream_));
    });
    while (!started) {
      std::this_thread::yield();
    }
    for (size_t salt = 1; salt <= 3; ++salt) {
      expect_round_trip(kStagedBytes, other_, salt);
    }
  }
  waiter.join();
  EXPECT_TRUE(same_bytes(received, sent));
}

TEST_F(CopyOrder, PageableCopiesAreRefusedDuringCaptureAndDoNotBreakIt) {
  Block block(kStagedBytes);
  Bytes host(block.size());
  const Executable graph = instantiate(capture(stream_, [&] {
    for (const size_t bytes : kSizes) {
      EXPECT_EQ(upload(block.data(), host.data(), bytes, stream_), Error::InvalidState);
      EXPECT_TRUE(mentions(last_error_message(), "captur"));
      EXPECT_EQ(download(host.data(), block.data(), bytes, stream_), Error::InvalidState);
    }
    block.fill(stream_);
  }));
  replay(graph, stream_);
  block.check(stream_);
  backend().synchronize(stream_);
}

TEST_F(CopyOrder, StagedCopiesOnAnotherStreamDoNotBreakACapture) {
  Block input(1000);
  const Graph graph = capture(stream_, [&] {
    input.fill(stream_);
    expect_round_trip(kStagedBytes, other_);
  });
  EXPECT_NE(graph, nullptr);
}

TEST_F(CopyOrder, ABatchReadsItsSourcesAfterEarlierWork) {
  constexpr size_t kPiece = 1024;
  const Bytes sent = pattern(8 * kPiece);
  const Block origin = block_with(sent);
  const Block target(sent.size());
  const Result<void*> pinned = allocator().allocate_host(sent.size());
  ASSERT_OK(pinned.error());
  std::memset(*pinned, 0, sent.size());
  delay(Stream());
  EXPECT_OK(
      allocator().copy_device_to_host_async(*pinned, origin.data(), sent.size(), 0, Stream()));
  std::vector<Copy> batch;
  for (size_t at = 0; at < sent.size(); at += kPiece) {
    batch.push_back({target.data() + at, static_cast<uint8_t*>(*pinned) + at, kPiece});
  }
  EXPECT_OK(allocator().copy_host_to_device_batch(batch, 0));
  EXPECT_TRUE(same_bytes(contents_of(target), sent));
  allocator().deallocate_host(*pinned);
}

}  // namespace
}  // namespace millpond::test
