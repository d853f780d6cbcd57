#include "pool/blocks/slabs.h"

#include <utility>

#include "core/failure.h"

namespace millpond::pool {

Slab& SlabStore::take() {
  const Locked guard(lock_);
  if (unused_ == nullptr) {
    for (Slab& slab : batches_.emplace_back()) {
      slab.next = std::exchange(unused_, &slab);
    }
  }
  return *std::exchange(unused_, unused_->next);
}

void SlabStore::put(Slab& slab) {
  const Locked guard(lock_);
  slab.next = std::exchange(unused_, &slab);
}

void Slabs::reserve(size_t count) {
  for (; spare_count_ < count; ++spare_count_) {
    Slab& slab = store_.take();
    slab.next = std::exchange(spares_, &slab);
  }
}

Slab& Slabs::create(unsigned size_class, Range range, Epoch epoch) {
  Slab& slab = *std::exchange(spares_, spares_->next);
  --spare_count_;
  const size_t slot = slot_size_of(size_class);
  slab.start = range.start;
  slab.size = static_cast<uint32_t>(range.size());
  slab.epoch = epoch;
  slab.slot_size = static_cast<uint32_t>(slot);
  slab.reciprocal = UINT32_MAX / slab.slot_size + 1;
  slab.size_class = static_cast<uint8_t>(size_class);
  slab.missing_slots = static_cast<uint8_t>(excess(kMaxSlotsPerSlab, slab.size / slab.slot_size));
  slab.free_slots = slab.all_slots();
  slab.live_slots = 0;
  link(slab);
  map_.fill(range, BlockEntry::of_slab(blocks_.cache(), &slab));
  return slab;
}

void Slabs::forget(Slab& slab) {
  if (slab.free_slots != 0) {
    unlink(slab);
  }
  if (kept_empty_[slab.size_class] == &slab) {
    kept_empty_[slab.size_class] = nullptr;
  }
}

void Slabs::adopt(Slab& slab, Slabs& from, Epoch epoch) {
  from.forget(slab);
  slab.epoch = epoch;
  if (slab.free_slots != 0) {
    link(slab);
  }
  map_.fill(slab.range(), BlockEntry::of_slab(blocks_.cache(), &slab));
}

const FreeBlock& Slabs::dissolve(Slab& slab, Epoch completed) {
  forget(slab);
  const FreeBlock block = FreeBlock::pending(slab.range(), slab.epoch);
  map_.fill(block, {});
  if (spare_count_ < kMaxSpares) {
    slab.next = std::exchange(spares_, &slab);
    ++spare_count_;
  } else {
    store_.put(slab);
  }
  return blocks_.insert(block, completed);
}

void Slabs::dissolve_empty(Address from, size_t kept_size, Epoch completed) {
  for (Slab* slab : kept_empty_) {
    if (slab != nullptr && slab->start >= from && slab->size > kept_size &&
        slab->free_slots == slab->all_slots()) {
      blocks_.reserve();
      dissolve(*slab, completed);
    }
  }
}

Error Slabs::validate() const {
  for (unsigned size_class = 0; size_class < kSizeClasses; ++size_class) {
    const Slab* previous = nullptr;
    for (const Slab* slab = heads_[size_class]; slab != nullptr; slab = slab->next) {
      const bool lost = slab->free_slots == slab->all_slots() && kept_empty_[size_class] != slab;
      if (slab->previous != previous || slab->size_class != size_class || slab->free_slots == 0 ||
          map_.get(slab->start) != BlockEntry::of_slab(blocks_.cache(), slab) || lost) {
        return fail(Error::Internal, "slab list %u of cache %u is broken", size_class,
                    unsigned{blocks_.cache()});
      }
      previous = slab;
    }
  }
  return Error::Ok;
}

}  // namespace millpond::pool
