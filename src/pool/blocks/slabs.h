#pragma once

#include <millpond/error.h>

#include <array>
#include <bit>
#include <cstdint>
#include <deque>

#include "core/locks.h"
#include "pool/blocks/free_list.h"
#include "pool/blocks/size_classes.h"

namespace millpond::pool {

/// A block cut into equal slots. A slot in neither mask is freed or tracked, but not yet back.
struct alignas(64) Slab {
  uint64_t free_slots = 0;
  uint64_t live_slots = 0;
  Address start = 0;
  /// Work up to this epoch of the owning cache may be using the free slots.
  Epoch epoch = 0;
  Slab* previous = nullptr;
  Slab* next = nullptr;
  uint32_t slot_size = 0;
  uint32_t reciprocal = 0;
  uint32_t size = 0;
  uint8_t size_class = 0;
  uint8_t missing_slots = 0;

  [[nodiscard]] uint64_t all_slots() const { return ~uint64_t{0} >> missing_slots; }
  [[nodiscard]] Range range() const { return {start, start + size}; }
  [[nodiscard]] size_t slot_index(Address address) const {
    return (address - start) * reciprocal >> 32;
  }

  /// The mask of the live slot that starts at `address`, or 0.
  [[nodiscard]] uint64_t live_slot_at(Address address) const {
    const size_t index = slot_index(address);
    const bool exact = index < kMaxSlotsPerSlab && start + index * slot_size == address;
    return exact ? live_slots & uint64_t{1} << index : 0;
  }
};

/// Owns the Slab objects of a pool, packed so that many share few pages. Thread-safe.
class SlabStore {
 public:
  /// Throws std::bad_alloc.
  Slab& take();
  void put(Slab& slab);

 private:
  SpinLock lock_{LockRank::kLastSpinLock};
  Slab* unused_ MILLPOND_GUARDED_BY(lock_) = nullptr;
  std::deque<std::array<Slab, 256>> batches_ MILLPOND_GUARDED_BY(lock_);
};

/// One cache's slabs with a free slot, by size class. A full slab is found only through its
/// entries. The cache's lock guards it. Only `reserve` throws.
class Slabs {
 public:
  Slabs(BlockMap& map, FreeList& blocks, SlabStore& store)
      : map_(map), blocks_(blocks), store_(store) {}
  Slabs(const Slabs&) = delete;
  Slabs& operator=(const Slabs&) = delete;

  [[nodiscard]] Slab* first(unsigned size_class) const { return heads_[size_class]; }

  /// Makes the lowest free slot live.
  Address take_slot(Slab& slab) {
    const auto index = static_cast<unsigned>(std::countr_zero(slab.free_slots));
    slab.live_slots |= uint64_t{1} << index;
    keep_free(slab, slab.free_slots & (slab.free_slots - 1));
    return slab.start + size_t{index} * slab.slot_size;
  }
  Address take_slot(Slab& slab, uint64_t slot) {
    slab.live_slots |= slot;
    keep_free(slab, slab.free_slots ^ slot);
    return slab.start + static_cast<size_t>(std::countr_zero(slot)) * slab.slot_size;
  }

  /// Makes a slot that is not live free. One empty slab a class is kept, and another goes to the
  /// free list: then the result is the block that it joined. Uses a reserved node of the free list.
  [[gnu::always_inline]] const FreeBlock* put_slot(Slab& slab, uint64_t slot, Epoch epoch,
                                                   Epoch completed) {
    slab.epoch = std::max(slab.epoch, epoch);
    if (slab.free_slots == 0) {
      link(slab);
    }
    slab.free_slots |= slot;
    if (slab.free_slots == slab.all_slots()) {
      Slab*& kept = kept_empty_[slab.size_class];
      if (kept != &slab && kept != nullptr && kept->free_slots == kept->all_slots()) {
        return &dissolve(slab, completed);
      }
      kept = &slab;
    }
    return nullptr;
  }

  /// Prepares for `count` calls of `create`.
  void reserve(size_t count = 1);
  Slab& create(unsigned size_class, Range range, Epoch epoch);

  /// Takes over a slab from another cache. Its free slots are idle once `epoch` is complete.
  void adopt(Slab& slab, Slabs& from, Epoch epoch);

  /// Gives the empty slabs at or above `from`, and larger than `kept_size`, to the free list.
  /// Throws std::bad_alloc, between slabs.
  void dissolve_empty(Address from, size_t kept_size, Epoch completed);

  /// Visits each slab with a free slot. The visitor may hand that slab to another cache.
  template <typename Visitor>
  void for_each(Visitor visit) const MILLPOND_UNANALYSED {
    for (Slab* slab : heads_) {
      for (Slab* next = nullptr; slab != nullptr; slab = next) {
        next = slab->next;
        visit(*slab);
      }
    }
  }

  Error validate() const;

 private:
  void link(Slab& slab) {
    Slab*& head = heads_[slab.size_class];
    slab.previous = nullptr;
    slab.next = head;
    if (head != nullptr) {
      head->previous = &slab;
    }
    head = &slab;
  }
  void unlink(Slab& slab) {
    (slab.previous != nullptr ? slab.previous->next : heads_[slab.size_class]) = slab.next;
    if (slab.next != nullptr) {
      slab.next->previous = slab.previous;
    }
  }
  void keep_free(Slab& slab, uint64_t slots) {
    slab.free_slots = slots;
    if (slots == 0) {
      unlink(slab);
    }
  }
  void forget(Slab& slab);
  const FreeBlock& dissolve(Slab& slab, Epoch completed);

  static constexpr unsigned kMaxSpares = 64;

  BlockMap& map_;
  FreeList& blocks_;
  SlabStore& store_;
  Slab* spares_ = nullptr;
  unsigned spare_count_ = 0;
  std::array<Slab*, kSizeClasses> heads_{};
  /// The slab of each class that last fell empty; it may have been used since.
  std::array<Slab*, kSizeClasses> kept_empty_{};
};

}  // namespace millpond::pool
