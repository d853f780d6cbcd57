#include "support/transfers.h"

#include <bit>

namespace millpond::test {

size_t past_the_ring() {
  // The tests set the variable only to the least that it takes, or to nothing.
  return (std::getenv("MILLPOND_STAGING") != nullptr ? 7 : 37) * kMiB + 3;
}

bool staging_is_off() {
  const char* setting = std::getenv("MILLPOND_STAGING");
  return setting != nullptr && std::string_view(setting) == "0";
}

size_t random_size(std::mt19937& random, size_t most) {
  const size_t ceiling = size_t{2} << random() % static_cast<size_t>(std::bit_width(most));
  return 1 + random() % std::min(ceiling, most);
}

testing::AssertionResult same_bytes(const Bytes& actual, const Bytes& expected) {
  if (actual == expected) {
    return testing::AssertionSuccess();
  }
  const auto first = std::mismatch(actual.begin(), actual.end(), expected.begin(), expected.end());
  return testing::AssertionFailure()
         << "byte " << first.first - actual.begin() << " of " << actual.size() << " is wrong";
}

HostBlock::HostBlock(size_t bytes) {
  const Result<void*> block = allocator().allocate_host(bytes);
  EXPECT_OK(block.error());
  data_ = static_cast<uint8_t*>(*block);
}

HostBlock::HostBlock(const Bytes& contents) : HostBlock(contents.size()) {
  backend().note_host_write(data_, contents.size());
  std::memcpy(data_, contents.data(), contents.size());
}

Block block_with(const Bytes& contents) {
  Block block(contents.size());
  EXPECT_OK(upload(block.data(), HostBlock(contents).data(), contents.size()));
  return block;
}

Bytes contents_of(const void* start, size_t bytes) {
  const HostBlock host(bytes);
  EXPECT_OK(download(host.data(), start, bytes));
  return {host.data(), host.data() + bytes};
}

Error upload(void* dst, const void* src, size_t bytes, std::optional<Stream> stream) {
  return stream ? allocator().copy_host_to_device_async(dst, src, bytes, 0, *stream)
                : allocator().copy_host_to_device(dst, src, bytes, 0);
}

Error download(void* dst, const void* src, size_t bytes, std::optional<Stream> stream) {
  return stream ? allocator().copy_device_to_host_async(dst, src, bytes, 0, *stream)
                : allocator().copy_device_to_host(dst, src, bytes, 0);
}

void expect_round_trip(size_t bytes, std::optional<Stream> stream, size_t salt) {
  Block block(stream.value_or(Stream()), bytes);
  const Bytes sent = pattern(bytes, salt);
  Bytes received(bytes);
  EXPECT_OK(upload(block.data(), sent.data(), bytes, stream));
  EXPECT_OK(download(received.data(), block.data(), bytes, stream));
  EXPECT_TRUE(same_bytes(received, sent));
  block.free(stream.value_or(Stream()));
}

void expect_batch_round_trip(size_t count, size_t bytes_each, size_t salt) {
  Block block(Stream(), count * bytes_each);
  const Bytes sent = pattern(block.size(), salt);
  Bytes received(block.size());
  std::vector<Copy> uploads;
  std::vector<Copy> downloads;
  // The pieces lie backwards on the device, so that no two can be merged.
  for (size_t at = 0; at < block.size(); at += bytes_each) {
    uint8_t* place = block.data() + block.size() - bytes_each - at;
    uploads.push_back({place, &sent[at], bytes_each});
    downloads.push_back({&received[at], place, bytes_each});
  }
  EXPECT_OK(allocator().copy_host_to_device_batch(uploads, 0));
  EXPECT_OK(allocator().copy_device_to_host_batch(downloads, 0));
  EXPECT_TRUE(same_bytes(received, sent));
  block.free(Stream());
}

}  // namespace millpond::test
