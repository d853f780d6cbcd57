#pragma once

#include <millpond/detail/export.h>
#include <millpond/device.h>
#include <millpond/result.h>

#include <cstddef>

namespace millpond {

namespace detail {
struct Growable;
}

/// Owns memory that grows and shrinks under one pointer: nothing is copied, and graphs that use it
/// stay valid. Its pages count as live bytes of the device's built-in pool, and belong to the tag
/// that was current at `create`. Move-only, with one owner: not thread-safe.
class MILLPOND_API GrowableBuffer final {
 public:
  /// Reserves `capacity` bytes of addresses, which may be far more than the device has, and no
  /// memory. `Error::NotSupported` without virtual memory. Does not block; legal during capture.
  static Result<GrowableBuffer> create(size_t capacity, Device device);

  GrowableBuffer() = default;
  /// Waits for all work on the device, as `cudaFree` does. During a capture that has used the pool
  /// it leaves the pages pending instead; do not call it during any other capture.
  ~GrowableBuffer();
  GrowableBuffer(GrowableBuffer&& other) noexcept;
  GrowableBuffer& operator=(GrowableBuffer&& other) noexcept;
  GrowableBuffer(const GrowableBuffer&) = delete;
  GrowableBuffer& operator=(const GrowableBuffer&) = delete;

  /// Keeps the bytes below both sizes; new ones are undefined, and usable at once on any stream. A
  /// failure changes nothing.
  ///
  /// Growth blocks only when memory is short, and is legal during capture. Shrinking gives back all
  /// but 2 MiB or an eighth of the new size, after waiting for all work on the device. That is
  /// `Error::InvalidState` during a capture that has used the pool, and breaks any other.
  Error resize(size_t size);

  // These never block. The pointer is null only for an empty or moved-from object.
  [[nodiscard]] void* data() const;
  [[nodiscard]] size_t size() const;
  [[nodiscard]] size_t capacity() const;
  [[nodiscard]] Device device() const;

 private:
  explicit GrowableBuffer(detail::Growable* state) : state_(state) {}

  detail::Growable* state_ = nullptr;
};

}  // namespace millpond
