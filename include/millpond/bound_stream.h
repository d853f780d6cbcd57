#pragma once

#include <millpond/detail/export.h>
#include <millpond/device.h>
#include <millpond/device_allocator.h>
#include <millpond/result.h>
#include <millpond/stream.h>

#include <cstddef>

namespace millpond {

namespace detail {
struct Binding;
}

/// The fastest way into a device's built-in pool: a warm call makes no driver call. In return the
/// holder keeps the stream alive until the binding is destroyed, and announces its captures.
///
/// Move-only. Its calls are thread-safe. Its blocks may also be freed through the built-in
/// `DeviceAllocator`, and the other way round; they outlive the binding.
class MILLPOND_API BoundStream final {
 public:
  /// Borrows `stream`, which may be bound more than once. The per-thread default stream cannot be
  /// bound. The legacy stream is that of the context that is current now, wherever the binding is
  /// used. Does not block. `Error::InvalidState` if the stream is capturing.
  static Result<BoundStream> bind(Device device, Stream stream);

  BoundStream() = default;
  /// Unbinds, without blocking. Legal during an announced capture.
  ~BoundStream();
  BoundStream(BoundStream&& other) noexcept;
  BoundStream& operator=(BoundStream&& other) noexcept;
  BoundStream(const BoundStream&) = delete;
  BoundStream& operator=(const BoundStream&) = delete;

  /// As `DeviceAllocator::allocate_async` on this stream.
  Result<void*> allocate(size_t nbytes, size_t alignment = DeviceAllocator::kDefaultAlignment);

  /// As `DeviceAllocator::deallocate_async` on this stream.
  void deallocate(void* ptr);

  /// Call before the stream begins or joins a capture. Until `end_capture`, calls take the slower
  /// path of raw handles, which is safe under capture. Neither call blocks.
  void begin_capture();

  /// Call after the capture has ended.
  void end_capture();

 private:
  explicit BoundStream(detail::Binding* binding) : binding_(binding) {}

  detail::Binding* binding_ = nullptr;
};

}  // namespace millpond
