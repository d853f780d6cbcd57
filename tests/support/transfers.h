#pragma once

// Copies between the host and the backend's device, and the means to check them.

#include <random>

#include "support/host_data.h"
#include "support/workload.h"

namespace millpond::test {

/// Large enough to be staged by any call.
inline constexpr size_t kStagedBytes = 3 * kMiB + 1;

/// More than one caller's share of the staging area.
size_t past_the_ring();

bool staging_is_off();

/// From 1 to `most`, with every power of two about as likely as any other.
size_t random_size(std::mt19937& random, size_t most);

testing::AssertionResult same_bytes(const Bytes& actual, const Bytes& expected);

/// Memory from `allocate_host`, which must be had.
class HostBlock {
 public:
  explicit HostBlock(size_t bytes);
  explicit HostBlock(const Bytes& contents);
  ~HostBlock() { allocator().deallocate_host(data_); }
  HostBlock(const HostBlock&) = delete;
  HostBlock& operator=(const HostBlock&) = delete;

  [[nodiscard]] uint8_t* data() const { return data_; }

 private:
  uint8_t* data_;
};

// These two go through pinned memory, so they share nothing with the staging under test.
Block block_with(const Bytes& contents);
Bytes contents_of(const void* start, size_t bytes);
inline Bytes contents_of(const Block& block) { return contents_of(block.data(), block.size()); }

/// The asynchronous call on `stream`, or the blocking one if there is none.
Error upload(void* dst, const void* src, size_t bytes, std::optional<Stream> stream = {});
Error download(void* dst, const void* src, size_t bytes, std::optional<Stream> stream = {});

/// Sends pageable bytes to a new block and back.
void expect_round_trip(size_t bytes, std::optional<Stream> stream = {}, size_t salt = 0);

/// The same, as batches of `count` pieces.
void expect_batch_round_trip(size_t count, size_t bytes_each, size_t salt = 0);

}  // namespace millpond::test
