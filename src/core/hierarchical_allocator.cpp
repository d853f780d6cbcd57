#include <millpond/hierarchical_allocator.h>

#include "core/failure.h"

namespace millpond {

HierarchicalAllocator::HierarchicalAllocator(uint32_t count, MemoryAllocator* allocators) {
  report(catch_host_exhaustion([&] {
    if (allocators == nullptr && count != 0) {
      return fail(Error::InvalidArgument, "HierarchicalAllocator: %u allocators at null", count);
    }
    if (count > few_.size()) {
      many_.reset(new Span<uint8_t>[count]);
    }
    Span<uint8_t>* copies = many_ ? many_.get() : few_.data();
    for (uint32_t id = 0; id < count; ++id) {
      copies[id] = {allocators[id].base_address(), allocators[id].size()};
    }
    copied_count_ = count;
    return Error::Ok;
  }));
}

Span<const Span<uint8_t>> HierarchicalAllocator::arenas() const {
  if (many_) {
    return {many_.get(), copied_count_};
  }
  // A count past the inline array with no heap array is an object that was moved from.
  if (copied_count_ != 0 && copied_count_ <= few_.size()) {
    return {few_.data(), copied_count_};
  }
  return borrowed_;
}

Result<void*> HierarchicalAllocator::get_offset_address(uint32_t memory_id, size_t offset_bytes,
                                                        size_t size_bytes) const {
  const Span<const Span<uint8_t>> all = arenas();
  if (!devices_.empty() && devices_.size() != all.size()) {
    return fail(Error::InvalidArgument, "%zu devices were given for %zu arenas", devices_.size(),
                all.size());
  }
  if (memory_id >= all.size()) {
    return fail(Error::InvalidArgument, "there is no memory id %u among %zu arenas", memory_id,
                all.size());
  }
  const Span<uint8_t> arena = all[memory_id];
  if (offset_bytes > arena.size() || size_bytes > arena.size() - offset_bytes) {
    return fail(Error::MemoryAllocationFailed,
                "%zu bytes at offset %zu pass the end of memory id %u, which has %zu", size_bytes,
                offset_bytes, memory_id, arena.size());
  }
  return arena.data() + offset_bytes;
}

}  // namespace millpond
