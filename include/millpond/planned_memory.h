#pragma once

#include <millpond/detail/export.h>
#include <millpond/device.h>
#include <millpond/hierarchical_allocator.h>
#include <millpond/plan.h>
#include <millpond/result.h>
#include <millpond/span.h>

#include <cstddef>
#include <memory>
#include <vector>

namespace millpond {

namespace detail {
struct PlannedArenas;
}

/// Owns the arenas of a plan, each a `DeviceMemoryBuffer` from the allocator registered for its
/// device; making and destroying it block, and stand to capture, as they do for those buffers.
/// Creation is all or nothing, borrows its arguments, and leaves the arenas uninitialised.
///
/// Move-only. Its other calls never block, are thread-safe, and are legal during capture.
class MILLPOND_API PlannedMemory final {
 public:
  static Result<PlannedMemory> create(const Plan& plan);

  /// From arenas alone, for offsets that were planned elsewhere. No devices means all on the CPU.
  static Result<PlannedMemory> create(Span<const size_t> sizes, Span<const Device> devices = {});

  /// One for each plan, for plans that never run at once: each memory id is a single arena, as
  /// large as the largest plan needs, and must have one device in all. Bytes that one plan leaves
  /// stay there until another writes them. The arenas last until the last of the results is
  /// destroyed.
  static Result<std::vector<PlannedMemory>> create_shared(Span<const Plan> plans);

  PlannedMemory();
  ~PlannedMemory();
  PlannedMemory(PlannedMemory&& other) noexcept;
  PlannedMemory& operator=(PlannedMemory&& other) noexcept;
  PlannedMemory(const PlannedMemory&) = delete;
  PlannedMemory& operator=(const PlannedMemory&) = delete;

  /// Over the arenas, with their devices. It borrows from this object, and survives a move of it.
  [[nodiscard]] HierarchicalAllocator allocator() const;

  /// The address of the plan's buffer with this index, or `Error::InvalidArgument`.
  Result<void*> address(size_t buffer) const;

 private:
  std::unique_ptr<detail::PlannedArenas> arenas_;
};

}  // namespace millpond
