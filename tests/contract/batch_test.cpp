#include "contract/contract.h"
#include "support/transfers.h"

namespace millpond::test {
namespace {

using Batch = Contract;

/// Copies pieces of these sizes each way, in a random order and with random gaps between them, and
/// compares all of the destination. Every `pinned_every`th piece is in pinned memory.
void expect_exact(std::mt19937& random, const std::vector<size_t>& sizes,
                  size_t pinned_every = SIZE_MAX) {
  struct Piece {
    size_t on_host;
    size_t on_device;
    size_t bytes;
  };
  std::vector<Piece> pieces;
  size_t host_bytes = 1;
  size_t device_bytes = 1;
  for (const size_t bytes : sizes) {
    pieces.push_back({host_bytes, device_bytes, bytes});
    host_bytes += bytes + random() % 19;
    device_bytes += bytes + random() % 19;
  }
  std::shuffle(pieces.begin(), pieces.end(), random);

  Bytes heap = pattern(host_bytes + 1, random());
  const HostBlock pinned(heap);
  Bytes device_image = pattern(device_bytes + 1, random());
  const Block target = block_with(device_image);
  const Bytes source_image = pattern(device_bytes + 1, random());
  const Block source = block_with(source_image);
  Bytes heap_image = heap;
  Bytes pinned_image = heap;
  std::vector<Copy> uploads;
  std::vector<Copy> downloads;
  for (const auto& [on_host, on_device, bytes] : pieces) {
    const bool is_pinned = (uploads.size() + 1) % pinned_every == 0;
    uint8_t* host = (is_pinned ? pinned.data() : heap.data()) + on_host;
    uploads.push_back({target.data() + on_device, host, bytes});
    std::memcpy(&device_image[on_device], host, bytes);
    downloads.push_back({host, source.data() + on_device, bytes});
    std::memcpy(&(is_pinned ? pinned_image : heap_image)[on_host], &source_image[on_device], bytes);
  }
  EXPECT_OK(allocator().copy_host_to_device_batch(uploads, 0));
  EXPECT_OK(allocator().copy_device_to_host_batch(downloads, -1));
  EXPECT_TRUE(same_bytes(heap, heap_image));
  EXPECT_TRUE(same_bytes({pinned.data(), pinned.data() + heap.size()}, pinned_image));
  EXPECT_TRUE(same_bytes(contents_of(target), device_image));
}

std::vector<size_t> random_sizes(std::mt19937& random, size_t count, size_t most) {
  std::vector<size_t> sizes(count);
  for (size_t& bytes : sizes) {
    bytes = random_size(random, most + 1) - 1;
  }
  return sizes;
}

TEST_F(Batch, ThatIsEmptyOrHasOnlyEmptyItemsSucceeds) {
  const std::array<Copy, 3> nothings{};
  for (const Span<const Copy> batch : {Span<const Copy>(), Span<const Copy>(nothings)}) {
    EXPECT_OK(allocator().copy_host_to_device_batch(batch, 0));
    EXPECT_OK(allocator().copy_device_to_host_batch(batch, 0));
  }
}

TEST_F(Batch, OfTinyItemsIsExactAtAnyCountAndAlignment) {
  std::mt19937 random(3);  // NOLINT(cert-msc32-c,cert-msc51-cpp): repeatable on purpose.
  for (const size_t count : {1U, 2U, 17U, 254U, 255U, 256U, 511U, 4000U}) {
    SCOPED_TRACE(count);
    expect_exact(random, random_sizes(random, count, 300));
  }
}

TEST_F(Batch, OfMoreThanTheRingHoldsIsExact) {
  std::mt19937 random(4);  // NOLINT(cert-msc32-c,cert-msc51-cpp): repeatable on purpose.
  constexpr size_t kBytes = 30'001;
  expect_exact(random, std::vector<size_t>(past_the_ring() / kBytes, kBytes));
}

TEST_F(Batch, ThatMixesSmallLargeAndPinnedItemsIsExact) {
  std::mt19937 random(5);  // NOLINT(cert-msc32-c,cert-msc51-cpp): repeatable on purpose.
  std::vector<size_t> sizes = random_sizes(random, 100, 512 * kKiB);
  sizes.insert(sizes.end(), {kStagedBytes, kMiB, kMiB - 1});
  expect_exact(random, sizes, 3);
}

TEST_F(Batch, ReachesManySeparateBlocks) {
  constexpr size_t kBytes = 4 * kKiB;
  std::vector<Block> blocks(in_debug_mode() ? 20 : 1000);
  const Bytes sent = pattern(blocks.size() * kBytes);
  Bytes received(sent.size());
  std::vector<Copy> uploads;
  std::vector<Copy> downloads;
  for (size_t i = 0; i < blocks.size(); ++i) {
    blocks[i] = Block(kBytes);
    uploads.push_back({blocks[i].data(), &sent[i * kBytes], kBytes});
    downloads.push_back({&received[i * kBytes], blocks[i].data(), kBytes});
  }
  EXPECT_OK(allocator().copy_host_to_device_batch(uploads, 0));
  EXPECT_OK(allocator().copy_device_to_host_batch(downloads, 0));
  EXPECT_TRUE(same_bytes(received, sent));
}

TEST_F(Batch, WithABadItemCopiesNothing) {
  constexpr size_t kItems = 600;
  const Bytes on_device = pattern(kStagedBytes, 1);
  const Bytes on_host = pattern(kStagedBytes, 2);
  const Block block = block_with(on_device);
  const Block small(512);
  Bytes host = on_host;
  const std::array<Copy, 4> bad_uploads{{{nullptr, host.data(), 1},
                                         {small.data(), nullptr, 1},
                                         {small.data(), host.data(), SIZE_MAX},
                                         {small.data(), host.data(), 64 * kKiB}}};
  for (const Copy& bad : bad_uploads) {
    std::vector<Copy> uploads{{block.data() + kItems, &host[kItems], 2 * kMiB}};
    for (size_t at = 0; at < kItems; ++at) {
      uploads.push_back({block.data() + at, &host[at], 1});
    }
    uploads.push_back(bad);
    std::vector<Copy> downloads;
    downloads.reserve(uploads.size());
    for (const Copy& item : uploads) {
      downloads.push_back({const_cast<void*>(item.src), item.dst, item.nbytes});
    }
    EXPECT_EQ(allocator().copy_host_to_device_batch(uploads, 0), Error::InvalidArgument);
    EXPECT_EQ(allocator().copy_device_to_host_batch(downloads, 0), Error::InvalidArgument);
  }
  EXPECT_TRUE(same_bytes(host, on_host));
  EXPECT_TRUE(same_bytes(contents_of(block), on_device));
}

}  // namespace
}  // namespace millpond::test
