#pragma once

#include <millpond/detail/export.h>
#include <millpond/device.h>
#include <millpond/memory_allocator.h>
#include <millpond/result.h>
#include <millpond/span.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace millpond {

/// Turns a plan's (memory id, offset) into an address. It owns no arena and never reads one. Safe
/// to copy, move and share between threads; it never blocks and is legal during capture.
class MILLPOND_API HierarchicalAllocator final {
 public:
  /// `buffers[id]` is the arena of memory `id`. The array is borrowed too.
  explicit HierarchicalAllocator(Span<const Span<uint8_t>> buffers) : borrowed_(buffers) {}

  /// The same, with the device of each arena, also borrowed. If the counts differ, and `devices` is
  /// not empty, every address is refused with `Error::InvalidArgument`.
  HierarchicalAllocator(Span<const Span<uint8_t>> buffers, Span<const Device> devices)
      : borrowed_(buffers), devices_(devices) {}

  /// The arenas are the allocators' whole buffers; the array is not kept. More than 16 use the
  /// heap. If that fails, or `allocators` is null, the log handler is told and there are no arenas.
  HierarchicalAllocator(uint32_t count, MemoryAllocator* allocators);

  /// The address of `size_bytes` at `offset_bytes` in an arena. `Error::InvalidArgument` for an
  /// unknown id, and `Error::MemoryAllocationFailed` for a range that passes the arena's end.
  Result<void*> get_offset_address(uint32_t memory_id, size_t offset_bytes,
                                   size_t size_bytes) const;

  /// The devices given at construction, or none.
  [[nodiscard]] Span<const Device> planned_buffer_devices() const { return devices_; }

 private:
  [[nodiscard]] Span<const Span<uint8_t>> arenas() const;

  // No member points into the object, which is what makes the implicit copy and move right.
  Span<const Span<uint8_t>> borrowed_;
  Span<const Device> devices_;
  std::array<Span<uint8_t>, 16> few_{};
  std::shared_ptr<Span<uint8_t>[]> many_;  // NOLINT(modernize-avoid-c-arrays)
  uint32_t copied_count_ = 0;
};

}  // namespace millpond
