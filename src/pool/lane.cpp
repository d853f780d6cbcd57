#include "pool/lane.h"

namespace millpond::pool {

FreeList::Index Lane::find(const Shape& shape) const {
  if (shape.is_slab) {
    const FreeList::Index index = heap.find_in_slab_zone(shape);
    if (index != FreeList::kNone || slab_zone.can_grow.load(std::memory_order_relaxed)) {
      return index;
    }
  }
  return heap.find(shape);
}

Slab* Lane::make_slab(unsigned size_class) {
  const Shape shape{slab_size_of(size_class), kCell, true};
  const FreeList::Index index = find(shape);
  if (index == FreeList::kNone) {
    return nullptr;
  }
  heap.reserve();
  slabs.reserve();
  const FreeBlock block = heap[index];
  const Range range = shape.place_from(block.start);
  heap.cut(index, range);
  return &slabs.create(size_class, range, block.dirty_end > range.start ? block.epoch : 0);
}

void Lane::put_pending(Range range, Epoch epoch) {
  heap.insert(FreeBlock::pending(range, epoch), timeline.completed());
}

void Lane::put_idle(Range range) { heap.insert(FreeBlock::idle(range), timeline.completed()); }

void Lane::give(FreeList::Index index, Range part, Lane& to) {
  heap.reserve();
  to.heap.reserve();
  heap.cut(index, part);
  if (to.role == Role::kShared) {
    to.put_idle(part);
  } else {
    to.put(part);
    to.unfenced_bytes += part.size();
  }
}

void Lane::adopt(Slab& slab, Lane& from) {
  const size_t live = static_cast<size_t>(std::popcount(slab.live_slots)) * slab.slot_size;
  from.account.refund(live);
  account.charge(live);
  slabs.adopt(slab, from.slabs);
}

size_t Lane::pending_bytes() const {
  size_t bytes = 0;
  for (const Stray& stray : strays) {
    bytes += stray.slab->slot_size;
  }
  if (!timeline.is_idle()) {
    const Epoch completed = timeline.completed();
    heap.for_each(0, [&](FreeList::Index index) { bytes += heap[index].dirty(completed).size(); });
    slabs.for_each([&](const Slab& slab) {
      const auto slots = static_cast<size_t>(std::popcount(slab.free_slots));
      bytes += slab.epoch > completed ? slots * slab.slot_size : 0;
    });
  }
  return bytes;
}

}  // namespace millpond::pool
