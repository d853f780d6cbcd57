#pragma once

#include <millpond/detail/export.h>

#include <cstddef>
#include <cstdint>

namespace millpond {

/// Hands out consecutive pieces of a borrowed buffer. It never reads the buffer, which may be on a
/// device. It has one owner, uses no heap, never blocks and is legal during capture.
class MILLPOND_API MemoryAllocator {
 public:
  static constexpr size_t kDefaultAlignment = alignof(void*);

  /// A null base, or a range that wraps around the address space, gives an allocator of size 0.
  MemoryAllocator(size_t size, uint8_t* base_address);
  MemoryAllocator(const MemoryAllocator&) = default;
  MemoryAllocator& operator=(const MemoryAllocator&) = default;
  virtual ~MemoryAllocator();

  /// The next `size` bytes, borrowed until `reset`. Null if they do not fit or `alignment` is no
  /// power of two; `last_error_message` then says which.
  virtual void* allocate(size_t size, size_t alignment = kDefaultAlignment);

  [[nodiscard]] virtual uint8_t* base_address() const { return base_; }
  [[nodiscard]] virtual size_t size() const { return size_; }

  /// Makes the whole buffer available again. Its contents stay as they are.
  virtual void reset() { used_ = 0; }

 private:
  uint8_t* base_;
  size_t size_;
  size_t used_ = 0;
};

}  // namespace millpond
