#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "core/locks.h"
#include "pool/blocks/free_list.h"
#include "pool/blocks/slab_zone.h"
#include "pool/blocks/slabs.h"
#include "pool/live_gauge.h"
#include "pool/streams/event_policy.h"
#include "pool/streams/share_policy.h"
#include "pool/timeline.h"

namespace millpond::pool {

/// A slot freed on a lane that does not own its slab. It goes back once its epoch is complete.
struct Stray {
  Slab* slab;
  uint64_t slot;
  Epoch epoch;
};

inline constexpr size_t kMinStrayAlarm = 256;

/// The free memory of one stream, which that stream may reuse at once. A call that hits touches
/// nothing shared but the labels. A lane is never destroyed before its pool, only recycled.
///
/// `lock` guards everything. Several lanes are locked together only under the pool's mutex, or
/// through std::scoped_lock.
struct alignas(64) Lane {
  enum class Role : uint8_t {
    kSpare,
    kShared,      ///< Idle memory, for anyone. Serves allocations with no stream.
    kQuarantine,  ///< Frees with no stream; its "stream" is the whole device.
    kStream,
    kDetached,  ///< Its stream is gone, or may be.
    kGraph,     ///< Belongs to a graph arena; its epochs never complete.
  };

  Lane(CacheId lane_id, BlockMap& table, const SlabZone& zone, SlabStore& store, Fences& fences,
       LiveGauge& gauge)
      : id(lane_id),
        labels(table),
        account(gauge),
        timeline(fences),
        heap(table, lane_id, zone.end),
        slabs(table, heap, store),
        slab_zone(zone) {}

  /// A block of the default alignment, or 0. `size` is from 1 to kMaxBlock. Throws std::bad_alloc.
  [[gnu::always_inline]] Address allocate(size_t size) {
    if (size <= kMaxSlot) {
      const unsigned size_class = size_class_of(size);
      Slab* slab = slabs.first(size_class);
      if (slab == nullptr && (slab = make_slab(size_class)) == nullptr) [[unlikely]] {
        return 0;
      }
      return allocate_slot(*slab);
    }
    size = round_up(size, kCell);
    const FreeList::Index index = heap.find(size);
    if (index == FreeList::kNone) [[unlikely]] {
      return 0;
    }
    const Address address = heap.take_front(index, size);
    labels.set(address, BlockEntry::live(id, size));
    count_allocation(size);
    return address;
  }

  Address allocate_slot(Slab& slab) {
    count_allocation(slab.slot_size);
    return slabs.take_slot(slab);
  }

  /// Frees a live block that this lane counts; false for anything else. `merged` becomes the
  /// unsealed size of the free block that it joined, if any. Throws std::bad_alloc, having changed
  /// nothing.
  [[gnu::always_inline]] bool deallocate(Address address, size_t& merged) {
    const BlockEntry label = labels.find(address);
    heap.reserve();
    if (label.is(BlockEntry::kLive, id) && address % kCell == 0) {
      account.refund(label.size());
      merged = put({address, address + label.size()});
      return true;
    }
    if (!label.is(BlockEntry::kSlab, id)) [[unlikely]] {
      return false;
    }
    Slab& slab = *label.slab();
    const uint64_t slot = slab.live_slot_at(address);
    if (slot == 0) [[unlikely]] {
      return false;
    }
    slab.live_slots ^= slot;
    account.refund(slab.slot_size);
    if (const FreeBlock* block =
            slabs.put_slot(slab, slot, timeline.stamp(), timeline.completed())) {
      merged = block->dirty_end - block->start;
    }
    return true;
  }

  /// Adds a range behind the stream's work so far, and returns the unsealed size of the block that
  /// it joined. Uses a reserved node.
  [[gnu::always_inline]] size_t put(Range range) {
    const FreeBlock& block =
        heap.insert(FreeBlock::pending(range, timeline.stamp()), timeline.completed());
    return block.dirty_end - block.start;
  }

  /// Adds a range that was freed in `epoch`. Uses a reserved node.
  void put_pending(Range range, Epoch epoch);

  /// Adds a range that nothing is using. Uses a reserved node.
  void put_idle(Range range);

  /// Moves part of a free block to another lane: idle to the shared one, and otherwise behind that
  /// lane's work so far. Throws std::bad_alloc, having changed nothing.
  void give(FreeList::Index index, Range part, Lane& to);

  /// Takes over a slab, whose free slots must be idle, with the count of its live ones.
  void adopt(Slab& slab, Lane& from);

  /// A free block with room for `shape`.
  [[nodiscard]] FreeList::Index find(const Shape& shape) const;

  void count_allocation(size_t size) {
    account.charge(size);
    allocations.store(allocations.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }

  /// The free bytes that are not known to be idle.
  [[nodiscard]] size_t pending_bytes() const;

  /// Seals the lane, if a thread that is not in a call on its stream may.
  void seal_from_afar() {
    if (recordable && announced_captures == 0) {
      (void)timeline.seal(stream);
    }
  }

  SpinLock lock{LockRank::kStreamCache};
  Role role = Role::kSpare;
  /// The stream is sure to be alive, and any thread may record on it.
  bool recordable = false;
  /// It holds a framework's frees, which any stream may still be reading. Only a device-wide event
  /// seals it, and calls on it pass no stream. Written under the pool's mutex too.
  bool of_framework = false;
  const CacheId id;
  uint16_t announced_captures = 0;
  /// The StreamState of a kStream lane; the key is 0 in any other role.
  uintptr_t key = 0;
  uint64_t stream_id = 0;
  BlockMap& labels;
  std::atomic<uint64_t> allocations{0};
  LiveGauge::Account account;
  EventPolicy seal_policy;
  Timeline timeline;
  FreeList heap;
  Slabs slabs;

  const SlabZone& slab_zone;
  StreamHandle stream = nullptr;
  /// For a bound legacy stream, whose handle means another stream in any other context.
  std::atomic<CUctx_st*> bound_in{nullptr};
  uint32_t bindings = 0;
  std::vector<Stray> strays;
  /// The number of strays at which to try sending them home.
  size_t stray_alarm = kMinStrayAlarm;
  /// For the quarantine: bytes freed since its last fence.
  size_t unfenced_bytes = 0;
  /// Calls in the slow path on this lane. It is not recycled while there are any.
  std::atomic<uint32_t> visitors{0};

  // Guarded by the pool's mutex instead.
  /// Bytes that other lanes took, which this one will probably want back.
  size_t lost_bytes = 0;
  SharePolicy share_policy;
  bool was_harvested = false;
  const void* last_thread = nullptr;
  uint64_t sampled_allocations = 0;
  /// It did not allocate between the last two samples.
  bool quiet = false;

 private:
  Slab* make_slab(unsigned size_class);
};

}  // namespace millpond::pool
