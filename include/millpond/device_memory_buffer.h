#pragma once

#include <millpond/detail/export.h>
#include <millpond/device.h>
#include <millpond/device_allocator.h>
#include <millpond/result.h>
#include <millpond/span.h>
#include <millpond/stream.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

namespace millpond {

/// Owns one allocation, and frees it to the allocator that made it. Move-only, with one owner: not
/// thread-safe. Blocking, stream order and capture are those of the allocator call behind each
/// form.
class MILLPOND_API DeviceMemoryBuffer final {
 public:
  /// `allocate` from the allocator registered for `type`, or `Error::NotFound` if there is none.
  /// The destructor calls `deallocate`.
  static Result<DeviceMemoryBuffer> create(size_t size, DeviceType type, DeviceIndex index = 0,
                                           size_t alignment = DeviceAllocator::kDefaultAlignment);

  /// The same from `allocator`, which must outlive the buffer.
  static Result<DeviceMemoryBuffer> create(size_t size, DeviceAllocator& allocator,
                                           DeviceIndex index = 0,
                                           size_t alignment = DeviceAllocator::kDefaultAlignment);

  /// `allocate_async` from the allocator registered for `type`. The destructor calls
  /// `deallocate_async` on the same stream, which must outlive the buffer.
  static Result<DeviceMemoryBuffer> create_async(
      size_t size, DeviceType type, DeviceIndex index, Stream stream,
      size_t alignment = DeviceAllocator::kDefaultAlignment);

  /// The same from `allocator`, which must outlive the buffer.
  static Result<DeviceMemoryBuffer> create_async(
      size_t size, DeviceAllocator& allocator, DeviceIndex index, Stream stream,
      size_t alignment = DeviceAllocator::kDefaultAlignment);

  DeviceMemoryBuffer() = default;
  ~DeviceMemoryBuffer() { release(); }

  DeviceMemoryBuffer(DeviceMemoryBuffer&& other) noexcept : held_(std::exchange(other.held_, {})) {}
  DeviceMemoryBuffer& operator=(DeviceMemoryBuffer&& other) noexcept {
    if (this != &other) {
      release();
      held_ = std::exchange(other.held_, {});
    }
    return *this;
  }
  DeviceMemoryBuffer(const DeviceMemoryBuffer&) = delete;
  DeviceMemoryBuffer& operator=(const DeviceMemoryBuffer&) = delete;

  /// Null when the buffer is empty or moved from.
  [[nodiscard]] void* data() const { return held_.data; }
  [[nodiscard]] size_t size() const { return held_.size; }
  /// Where the memory is. An index of -1 was resolved at creation.
  [[nodiscard]] Device device() const { return held_.device; }
  /// For address arithmetic, as in `HierarchicalAllocator`; the host cannot read GPU memory.
  [[nodiscard]] Span<uint8_t> as_span() const { return {static_cast<uint8_t*>(data()), size()}; }

 private:
  struct Allocation {
    void* data = nullptr;
    size_t size = 0;
    DeviceAllocator* allocator = nullptr;
    Device device;
    std::optional<Stream> stream;
  };

  static Result<DeviceMemoryBuffer> make(size_t size, DeviceAllocator& allocator, DeviceIndex index,
                                         std::optional<Stream> stream, size_t alignment);
  void release() const noexcept;

  Allocation held_;
};

}  // namespace millpond
