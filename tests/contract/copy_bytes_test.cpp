#include <sys/mman.h>

#include "contract/contract.h"
#include "support/transfers.h"

namespace millpond::test {
namespace {

using CopyBytes = Contract;

constexpr size_t kMargin = 128;

/// Copies between two buffers at random offsets, and compares all of the destination.
void expect_exact(std::mt19937& random, size_t bytes, std::optional<Stream> stream) {
  const size_t on_host = random() % kMargin;
  const size_t on_device = random() % kMargin;
  SCOPED_TRACE(testing::Message() << bytes << " bytes, host +" << on_host << ", device +"
                                  << on_device << (stream ? ", on a stream" : ", blocking"));
  Bytes device_image = pattern(bytes + 2 * kMargin, random());
  const Block block = block_with(device_image);

  const Bytes source = pattern(on_host + bytes, random());
  EXPECT_OK(upload(block.data() + on_device, &source[on_host], bytes, stream));
  if (stream) {
    backend().synchronize(*stream);
  }
  std::memcpy(&device_image[on_device], &source[on_host], bytes);
  EXPECT_TRUE(same_bytes(contents_of(block), device_image));

  Bytes target = pattern(bytes + 2 * kMargin, random());
  Bytes expected = target;
  EXPECT_OK(download(&target[on_device], block.data() + on_host, bytes, stream));
  std::memcpy(&expected[on_device], &device_image[on_host], bytes);
  EXPECT_TRUE(same_bytes(target, expected));
}

TEST_F(CopyBytes, AreExactAtRandomSizesAndOffsets) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): repeatable on purpose.
  for (int round = 0; round < 30; ++round) {
    expect_exact(random, random_size(random, 4 * kMiB), {});
    expect_exact(random, random_size(random, 4 * kMiB), stream_);
  }
}

TEST_F(CopyBytes, AreExactAroundEachThresholdAndPastTheRing) {
  std::mt19937 random(2);  // NOLINT(cert-msc32-c,cert-msc51-cpp): repeatable on purpose.
  std::vector<size_t> sizes{past_the_ring()};
  for (size_t edge = 64 * kKiB; edge <= 2 * kMiB; edge *= 2) {
    sizes.insert(sizes.end(), {edge - 1, edge, edge + 1});
  }
  for (const size_t bytes : sizes) {
    expect_exact(random, bytes, {});
    expect_exact(random, bytes, stream_);
  }
}

TEST_F(CopyBytes, AreExactFromAMappedFileUpToItsLastByte) {
  const Bytes contents = pattern(4 * kMiB);
  const ScratchFile file(contents);
  // The mapping goes a page past the file, where any read is fatal.
  const size_t mapped = contents.size() + 64 * kKiB;
  void* mapping = mmap(nullptr, mapped, PROT_READ, MAP_SHARED, file.descriptor(), 0);
  ASSERT_NE(mapping, MAP_FAILED);
  for (const size_t bytes : {size_t{1}, size_t{4099}, kStagedBytes}) {
    const size_t offset = contents.size() - bytes;
    const Block block(bytes);
    EXPECT_OK(upload(block.data(), static_cast<uint8_t*>(mapping) + offset, bytes));
    EXPECT_TRUE(same_bytes(contents_of(block), {&contents[offset], &contents.back() + 1}));
  }
  munmap(mapping, mapped);
}

TEST_F(CopyBytes, AreExactForHundredsOfTinyTensorsInARow) {
  constexpr size_t kTensors = 400;
  constexpr size_t kBytes = 37;
  for (const std::optional<Stream> stream : {std::optional<Stream>(), {stream_}}) {
    const Bytes sent = pattern(kTensors * kBytes, stream ? 1 : 2);
    const Block block(sent.size());
    delay(stream_);
    std::array<uint8_t, kBytes> tensor{};
    for (size_t at = 0; at < sent.size(); at += kBytes) {
      std::memcpy(tensor.data(), &sent[at], kBytes);
      EXPECT_OK(upload(block.data() + at, tensor.data(), kBytes, stream));
    }
    backend().synchronize(stream_);
    EXPECT_TRUE(same_bytes(contents_of(block), sent));
  }
}

// The first such uploads of a process change their way of writing the ring as they go.
TEST_F(CopyBytes, AreExactInAnUploadThatIsTimed) {
  const Bytes source = pattern(257 * kMiB + 77);
  const Block block(source.size());
  EXPECT_OK(upload(block.data(), source.data(), source.size()));
  EXPECT_TRUE(same_bytes(contents_of(block), source));
}

}  // namespace
}  // namespace millpond::test
