#pragma once

// What the tests of tags, growable buffers and shared buffers have in common.

#include <unistd.h>

#include <filesystem>

#include "support/transfers.h"

namespace millpond::test {

inline constexpr size_t kPage = 2 * kMiB;
inline constexpr const char* kWeights = "weights";
inline constexpr const char* kCache = "cache";

inline bool has_virtual_memory() { return device_info(device())->virtual_memory; }

template <typename T>
T must_have(Result<T> result) {
  EXPECT_OK(result.error());
  return *std::move(result);
}

inline PoolStats stats(const char* tag) {
  const PoolStats now = must_have(tag_stats(device(), tag));
  EXPECT_EQ(now.reserved_bytes + now.host_bytes,
            now.live_bytes + now.cached_bytes + now.pending_bytes + now.graph_bytes);
  return now;
}

inline Block tagged(const char* tag, size_t bytes) {
  const TagScope scope(tag);
  return Block(bytes);
}

inline GrowableBuffer growable(size_t size, const char* tag = nullptr, size_t capacity = kGiB) {
  const TagScope scope(tag);
  GrowableBuffer buffer = must_have(GrowableBuffer::create(capacity, device()));
  EXPECT_OK(buffer.resize(size));
  return buffer;
}

inline SharedBuffer shared_with(const Bytes& contents) {
  SharedBuffer buffer = must_have(SharedBuffer::create(contents.size(), device()));
  EXPECT_OK(upload(buffer.data(), contents.data(), contents.size()));
  return buffer;
}

/// Closes its descriptors at its end.
class Export {
 public:
  explicit Export(std::vector<int> descriptors) : descriptors_(std::move(descriptors)) {}
  explicit Export(const SharedBuffer& buffer, Access access = Access::ReadWrite)
      : Export(must_have(buffer.export_descriptors(access))) {}
  ~Export() {
    for (const int descriptor : descriptors_) {
      EXPECT_EQ(close(descriptor), 0);
    }
  }
  Export(const Export&) = delete;
  Export& operator=(const Export&) = delete;

  [[nodiscard]] const std::vector<int>& all() const { return descriptors_; }
  [[nodiscard]] int manifest() const { return descriptors_.at(0); }
  [[nodiscard]] int memory() const { return descriptors_.at(1); }
  [[nodiscard]] SharedBuffer import(Access access = Access::ReadWrite) const {
    return must_have(SharedBuffer::import_descriptors(descriptors_, access));
  }

 private:
  std::vector<int> descriptors_;
};

inline ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

}  // namespace millpond::test
