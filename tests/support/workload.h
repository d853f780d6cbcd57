#pragma once

// Streams and blocks on the backend's device, from which tests build their workloads.

#include <millpond/millpond.h>

#include <array>
#include <optional>
#include <vector>

#include "core/sizes.h"
#include "support/backend.h"
#include "support/checks.h"

namespace millpond::test {

/// One size from the bottom of the slabs, one from their top, and one of more than a page.
inline constexpr std::array<size_t, 3> kSizes{500, 48 * kKiB, 3 * kMiB + 1};

inline Device device() { return backend().device(); }
inline DeviceAllocator& allocator() { return *get_device_allocator(device().type()); }

/// Returns the program's exit status, which CTest reads as skipped if the backend is missing.
int run_tests_or_skip();

/// The pool's figures, checked to add up.
PoolStats stats();

/// Whether blocks bypass the pool, through MILLPOND_DEBUG or under compute-sanitizer.
bool in_debug_mode();

/// The per-thread default stream.
inline Stream per_thread_stream() { return reinterpret_cast<CUstream_st*>(uintptr_t{2}); }

class OwnedStream {
 public:
  OwnedStream() : stream_(backend().create_stream()) {}
  ~OwnedStream() { backend().destroy_stream(stream_); }
  OwnedStream(const OwnedStream&) = delete;
  OwnedStream& operator=(const OwnedStream&) = delete;

  operator Stream() const { return stream_; }  // NOLINT(google-explicit-constructor)

 private:
  Stream stream_;
};

BoundStream bind(Stream stream);

/// Makes later work on `stream` late enough for a missing wait to show.
void delay(Stream stream);

/// Holds back later work on a stream while it lives; to wait for that work is a fault. In debug
/// mode, where frees do wait, it is only a delay.
class Stall {
 public:
  explicit Stall(Stream stream);
  ~Stall();
  Stall(const Stall&) = delete;
  Stall& operator=(const Stall&) = delete;

 private:
  std::optional<uint64_t> gate_;
};

/// An allocation that must succeed, and the value last written over it. Freed with no stream,
/// unless the test frees it first.
class Block {
 public:
  Block() = default;
  Block(Result<void*> allocation, size_t bytes);
  explicit Block(size_t bytes) : Block(allocator().allocate(bytes, 0), bytes) {}
  Block(Stream stream, size_t bytes) : Block(allocator().allocate_async(bytes, 0, stream), bytes) {}
  Block(BoundStream& bound, size_t bytes) : Block(bound.allocate(bytes), bytes) {}
  ~Block() { free(); }
  Block(Block&& other) noexcept { *this = std::move(other); }
  Block& operator=(Block&& other) noexcept;

  [[nodiscard]] uint8_t* data() const { return data_; }
  [[nodiscard]] size_t size() const { return bytes_; }
  [[nodiscard]] uint8_t value() const { return value_; }

  /// Queues a write of a value that recent blocks do not have.
  void fill(Stream stream);
  void check(Stream stream) const;
  /// Both of the above.
  void use(Stream stream);

  /// Leaves the freeing to the caller.
  void* release() { return std::exchange(data_, nullptr); }
  void free();
  void free(Stream stream);
  void free(BoundStream& bound);

 private:
  uint8_t* data_ = nullptr;
  size_t bytes_ = 0;
  uint8_t value_ = 0;
};

/// Allocates a block on `stream`, uses it there and frees it there.
void use_temporary(Stream stream, size_t bytes);

/// Takes and fills enough blocks of one size that any which the pool wrongly thinks free is among
/// them. With `ordered` false they come from the call that has no stream.
std::vector<Block> occupy(Stream stream, size_t bytes, bool ordered = true);

/// The same, and then checks and frees them on `stream`.
void scribble(Stream stream, size_t bytes, bool ordered = true);

/// Takes and fills blocks on `stream` until the pool refuses one.
std::vector<Block> exhaust(Stream stream, size_t bytes);

/// Trims until the pool holds at most `bytes`: the driver gives word of a graph's end in its own
/// time. Returns what is still reserved, after some seconds if it must.
size_t trim_down_to(size_t bytes);

}  // namespace millpond::test
