#pragma once

// What two processes say to each other. An importer asks the exporter for pages on one socket, and
// is asked to let go of them on another. Each request has one reply.

#include <array>
#include <cstddef>
#include <cstdint>

namespace millpond::cuda::sharing {

/// Random, and names an exporter's socket. Anyone on the machine can list it.
using SocketName = std::array<uint8_t, 16>;
/// Random, and stands for one run of pages. Only the holders of a handle know it.
using Secret = std::array<uint8_t, 16>;

/// It has the size of CUDA's legacy handle.
struct Handle {
  /// The last letter is the version of all in this file.
  static constexpr std::array<char, 8> kMark{'m', 'i', 'l', 'l', 'p', 'o', 'n', '1'};

  std::array<char, 8> mark = kMark;
  SocketName socket{};
  Secret secret{};
  /// Of the block, in the run.
  uint64_t offset = 0;
  uint64_t size = 0;
  uint64_t unused = 0;
};
static_assert(sizeof(Handle) == 64);

/// Few, as they count against the limit on open files of both processes.
inline constexpr size_t kPagesPerMessage = 16;

struct Message {
  enum class Kind : uint64_t {
    /// Comes first, with the descriptor of the second socket.
    kHello = 1,
    /// For the pages of `secret` from `first_page` on. The reply has their descriptors.
    kFetch,
    kRecall,
    kDone,
    kRefused,
  };

  Kind kind = Kind::kDone;
  /// A reply has its request's, which tells it from one that came too late.
  uint64_t number = 0;
  Secret secret{};
  uint64_t first_page = 0;
  uint64_t run_bytes = 0;
  std::array<uint64_t, kPagesPerMessage> page_sizes{};
  std::array<char, 256> reason{};
};

}  // namespace millpond::cuda::sharing
