#include "contract/contract.h"
#include "support/transfers.h"

namespace millpond::test {
namespace {

using FileUpload = Contract;

void expect_refusal(const char* path, uint64_t offset, size_t bytes, Error expected) {
  const Block block(bytes);
  EXPECT_EQ(allocator().copy_file_to_device(block.data(), path, offset, bytes, 0), expected);
  EXPECT_TRUE(mentions(last_error_message(), path));
  EXPECT_TRUE(mentions(last_error_message(), std::to_string(offset)));
}

TEST_F(FileUpload, CopiesExactlyTheRangeNamed) {
  const Bytes contents = pattern(past_the_ring());
  const ScratchFile file(contents);
  std::mt19937 random(6);  // NOLINT(cert-msc32-c,cert-msc51-cpp): repeatable on purpose.
  std::vector<std::pair<size_t, size_t>> ranges{
      {0, contents.size()}, {contents.size() - 1, 1}, {contents.size(), 0}, {4097, kStagedBytes}};
  while (ranges.size() < 16) {
    const size_t bytes = random_size(random, 4 * kMiB);
    ranges.emplace_back(random() % (contents.size() - bytes), bytes);
  }
  for (const auto& [offset, bytes] : ranges) {
    const size_t lead = 1 + random() % 64;
    Bytes image = pattern(lead + bytes + 64, random());
    const Block block = block_with(image);
    EXPECT_OK(allocator().copy_file_to_device(block.data() + lead, file.path(), offset, bytes, 0));
    std::memcpy(&image[lead], contents.data() + offset, bytes);
    EXPECT_TRUE(same_bytes(contents_of(block), image)) << bytes << " bytes at " << offset;
  }
}

TEST_F(FileUpload, ReachesOffsetsBeyondFourGiB) {
  constexpr off_t kOffset = 5 * kGiB + 1;
  const Bytes contents = pattern(kStagedBytes);
  const ScratchFile sparse({0});
  ASSERT_EQ(pwrite(sparse.descriptor(), contents.data(), contents.size(), kOffset),
            static_cast<ssize_t>(contents.size()));
  const Block block(contents.size());
  EXPECT_OK(allocator().copy_file_to_device(block.data(), sparse.path(), kOffset, block.size(), 0));
  EXPECT_TRUE(same_bytes(contents_of(block), contents));
}

TEST_F(FileUpload, AMissingFileOrAFolderIsNamedWithTheOffset) {
  const std::string gone = ScratchFile({0}).path();
  for (const size_t bytes : kSizes) {
    expect_refusal(gone.c_str(), 12345, bytes, Error::NotFound);
    expect_refusal(P_tmpdir, 12345, bytes, Error::InvalidArgument);
  }
}

TEST_F(FileUpload, AShortFileIsNamedWithTheOffset) {
  constexpr uint64_t kLength = 4 * kMiB;
  const ScratchFile file(pattern(kLength));
  for (const size_t bytes : kSizes) {
    for (const uint64_t offset :
         {kLength - bytes + 1, kLength, 2 * kLength, uint64_t{INT64_MAX}, UINT64_MAX - 1}) {
      expect_refusal(file.path(), offset, bytes, Error::InvalidArgument);
    }
  }
  expect_round_trip(kStagedBytes);
}

TEST_F(FileUpload, NullPointersAndOverflowingSizesAreRefused) {
  const ScratchFile file(pattern(512));
  const Block block(512);
  DeviceAllocator& api = allocator();
  EXPECT_EQ(api.copy_file_to_device(nullptr, file.path(), 0, 1, 0), Error::InvalidArgument);
  EXPECT_EQ(api.copy_file_to_device(block.data(), nullptr, 0, 1, 0), Error::InvalidArgument);
  EXPECT_EQ(api.copy_file_to_device(block.data(), file.path(), 0, SIZE_MAX, 0),
            Error::InvalidArgument);
}

}  // namespace
}  // namespace millpond::test
