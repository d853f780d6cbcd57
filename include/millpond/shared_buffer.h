#pragma once

#include <millpond/detail/export.h>
#include <millpond/device.h>
#include <millpond/result.h>
#include <millpond/span.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace millpond {

namespace detail {
struct Shared;
}

enum class Access : uint8_t { ReadWrite, ReadOnly };

/// Owns one process's view of memory that several may map. The memory lasts until its last buffer
/// and descriptor are gone, whichever process made it. It never moves and has no tag, and counts as
/// live bytes of the built-in pool in each process. Ordering work between processes is up to them.
///
/// Move-only, with one owner: not thread-safe. Without virtual memory, `Error::NotSupported`.
class MILLPOND_API SharedBuffer final {
 public:
  /// New memory, usable at once on any stream. Blocks only when memory is short; legal during
  /// capture.
  static Result<SharedBuffer> create(size_t size, Device device);

  /// Maps what `export_descriptors` gave, on the device that has it, read-only if either call asks
  /// so. Borrows the descriptors. `Error::InvalidArgument` if any is missing or foreign, and
  /// `Error::NotFound` if this process cannot see the device. Otherwise as `create`.
  static Result<SharedBuffer> import_descriptors(Span<const int> descriptors,
                                                 Access access = Access::ReadWrite);

  SharedBuffer() = default;
  /// As that of `GrowableBuffer`.
  ~SharedBuffer();
  SharedBuffer(SharedBuffer&& other) noexcept;
  SharedBuffer& operator=(SharedBuffer&& other) noexcept;
  SharedBuffer(const SharedBuffer&) = delete;
  SharedBuffer& operator=(const SharedBuffer&) = delete;

  /// New file descriptors, close-on-exec, which the caller owns, passes on in order and closes.
  /// They allow no more than this buffer does. Waits for no work; legal during capture.
  [[nodiscard]] Result<std::vector<int>> export_descriptors(
      Access access = Access::ReadWrite) const;

  // These never block. The pointer is null only for an empty or moved-from object.
  [[nodiscard]] void* data() const;
  [[nodiscard]] size_t size() const;
  [[nodiscard]] Device device() const;
  [[nodiscard]] Access access() const;

 private:
  explicit SharedBuffer(detail::Shared* state) : state_(state) {}

  detail::Shared* state_ = nullptr;
};

}  // namespace millpond
