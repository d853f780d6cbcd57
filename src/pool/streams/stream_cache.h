#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "pool/blocks/free_list.h"
#include "pool/blocks/slabs.h"
#include "pool/blocks/zones.h"
#include "pool/device_lock.h"
#include "pool/streams/cache_queue.h"
#include "pool/streams/epochs.h"
#include "pool/streams/event_policy.h"
#include "pool/streams/habits.h"
#include "pool/streams/live_gauge.h"
#include "pool/streams/spill.h"

#define CACHE_GUARDED MILLPOND_GUARDED_BY(this)
#define CACHE_LOCKED MILLPOND_REQUIRES(this)
#define CACHE_UNLOCKED MILLPOND_EXCLUDES(this)

namespace millpond::pool {

/// A slot freed on a cache that does not own its slab. It goes back once its epoch is complete.
struct RemoteFree {
  Slab* slab;
  uint64_t slot;
  Epoch epoch;
};

/// The free memory of one stream, which that stream may reuse at once. A call that hits writes
/// nothing shared but the block map. A cache is never destroyed before its heap, only recycled.
///
/// It is its own spin lock. Events are recorded and queried with that lock free.
class MILLPOND_CAPABILITY alignas(64) StreamCache {
 public:
  /// Holds memory that nothing is using, for anyone. Serves the allocations with no stream.
  static constexpr CacheId kIdleId = 0;
  /// Holds the frees with no stream. Its "stream" is the whole device.
  static constexpr CacheId kStreamlessId = 1;

  /// No stream has this key.
  static constexpr uintptr_t kArenaKey = UINTPTR_MAX;

  using Floor = FreeList::Floor;

  enum class Role : uint8_t {
    kSpare,
    /// One of the two above.
    kFixed,
    kStream,
    /// Its stream is gone, or may be.
    kDetached,
    kArena,
  };

  /// An epoch that has been closed, and whose event is still to be recorded.
  struct OpenSeal {
    Epoch epoch;
    Domain domain;
  };

  /// Throws std::bad_alloc.
  StreamCache(CacheId id, BlockMap& map, const Zones& zones, SlabStore& slab_store, Events& events,
              CacheQueue& queue, LiveGauge& heap_gauge, LiveGauge& device_gauge);

  void lock() MILLPOND_ACQUIRES() MILLPOND_UNANALYSED { lock_.lock(); }
  bool try_lock() MILLPOND_TRIES(true) MILLPOND_UNANALYSED { return lock_.try_lock(); }
  void unlock() MILLPOND_RELEASES() MILLPOND_UNANALYSED { lock_.unlock(); }
  /// For a cache in a `LockedCaches`, which the analysis cannot follow.
  void expect_locked() const MILLPOND_ASSERTS(this);
  void lock_for_fork() { lock_.lock_for_fork(); }
  void unlock_after_fork() { lock_.unlock_after_fork(); }

  [[nodiscard]] CacheId id() const { return id_; }
  [[nodiscard]] size_t live_bytes() const { return live_.live(); }
  [[nodiscard]] uint64_t allocations() const {
    return allocations_.load(std::memory_order_relaxed);
  }

  // Whom it serves.

  [[nodiscard]] bool serves(uintptr_t key, uint64_t stream_id) const CACHE_LOCKED {
    return key_ == key && stream_id_ == stream_id;
  }
  [[nodiscard]] uintptr_t key() const CACHE_LOCKED { return key_; }
  [[nodiscard]] Domain domain() const CACHE_LOCKED { return domain_; }
  [[nodiscard]] Role role() const DEVICE_LOCKED { return role_; }
  /// It holds a framework's frees, which any stream may still be reading. Only a device-wide event
  /// seals it, and calls on it pass no stream.
  [[nodiscard]] bool is_of_framework() const DEVICE_LOCKED { return is_of_framework_; }
  Habits& habits() DEVICE_LOCKED { return habits_; }

  /// The cache is empty and idle.
  void start(Role role) DEVICE_LOCKED CACHE_LOCKED;
  void serve(StreamHandle stream, const StreamState& state, Domain domain, bool is_recordable,
             uint64_t young_frees) DEVICE_LOCKED CACHE_LOCKED;
  void detach() DEVICE_LOCKED CACHE_LOCKED;
  /// Lets hits into an arena's cache, with kArenaKey and this id; or, for 0, no longer.
  void set_arena_id(uint64_t id) DEVICE_LOCKED CACHE_LOCKED {
    key_ = id != 0 ? kArenaKey : 0;
    stream_id_ = id;
  }

  /// A binding says that the stream is alive; `is_recordable`, that any thread may record on it.
  void bind(bool is_recordable) DEVICE_LOCKED CACHE_LOCKED;
  /// Whether that was the last binding, so that the stream may now go at any time.
  bool unbind(bool streams_can_die) DEVICE_LOCKED CACHE_LOCKED;
  [[nodiscard]] bool is_bound() const DEVICE_LOCKED { return bindings_ != 0; }
  [[nodiscard]] bool is_recordable() const CACHE_LOCKED { return is_recordable_; }
  void set_announced_captures(uint16_t count) DEVICE_LOCKED CACHE_LOCKED { captures_ = count; }
  [[nodiscard]] uint16_t announced_captures() const CACHE_LOCKED { return captures_; }
  [[nodiscard]] bool has_announced_capture() const CACHE_LOCKED { return captures_ != 0; }

  /// A call in the slow path is using it, so it may not be recycled.
  [[nodiscard]] bool has_visitors() const { return visitors_.load() != 0; }

  // Blocks that come and go. Each of these may throw std::bad_alloc, having changed nothing.

  /// A block of the default alignment, or 0. `size` is from 1 to kMaxBlock.
  Address allocate(size_t size) CACHE_LOCKED;
  /// Frees a live block that this cache counts, or else that `owner` does; false for anything else.
  /// `merged` becomes the unsealed size of the free block that it joined, if any.
  bool deallocate(Address address, size_t& merged) CACHE_LOCKED;
  bool deallocate(Address address, StreamCache& owner, size_t& merged)
      MILLPOND_REQUIRES(this, owner);

  /// Moves part of a free block to another cache, as `put` does.
  void give(FreeList::Index index, Range part, StreamCache& to) MILLPOND_REQUIRES(this, to);
  /// Moves the idle parts of the blocks that reach about `floor`.
  void give_idle_blocks(Floor floor, StreamCache& to) MILLPOND_REQUIRES(this, to);
  /// The same, but only what has not been used since `epoch`, which is complete.
  void give_untouched(Floor floor, Epoch epoch, StreamCache& to) MILLPOND_REQUIRES(this, to);
  /// Gives the empty slabs at or above `from`, and larger than `kept_size`, to the free list.
  void dissolve_empty_slabs(Address from, size_t kept_size = 0) CACHE_LOCKED;
  /// Each call below that adds or cuts a block uses one of `nodes`, and `create_slab` one of
  /// `slabs`.
  void reserve(size_t nodes, size_t slabs = 0) CACHE_LOCKED;

  // None of the rest throws.

  /// Adds a range: behind the stream's work so far, or as idle if this is the idle cache.
  void put(Range range) CACHE_LOCKED;
  /// Adds a range or a slot that was freed in `epoch`, or for 0 is idle.
  void put(Range range, Epoch epoch) CACHE_LOCKED;
  void put_slot(Slab& slab, uint64_t slot, Epoch epoch) CACHE_LOCKED;
  void cut(FreeList::Index index, Range part) CACHE_LOCKED { blocks_.cut(index, part); }
  void forget_top() CACHE_LOCKED { blocks_.forget_top(); }
  void sort_by_address() CACHE_LOCKED { blocks_.sort_by_address(); }
  Spill& spill() CACHE_LOCKED { return spill_; }

  /// Others have taken the memory around its live blocks, so those will leave only scraps. Once all
  /// are freed its next allocation misses, to start from whole holes as the first one did.
  void set_scattered(bool is_scattered) CACHE_LOCKED { is_scattered_ = is_scattered; }
  [[nodiscard]] bool starts_on_scraps() const CACHE_LOCKED {
    return is_scattered_ && live_bytes() == 0;
  }

  Slab& create_slab(unsigned size_class, Range range) CACHE_LOCKED;
  /// Takes over a slab, with the count of its live slots. Unless its free slots are idle, they wait
  /// for this stream's work so far.
  void adopt(Slab& slab, StreamCache& from, bool is_idle) MILLPOND_REQUIRES(this, from);
  /// Hands over each slab that has a free slot; for the idle cache, only if those slots are idle.
  void give_slabs(StreamCache& to) MILLPOND_REQUIRES(this, to);
  Address allocate_slot(Slab& slab) CACHE_LOCKED;
  Address allocate_slot(Slab& slab, uint64_t slot) CACHE_LOCKED;
  /// Makes a live block of a range that has been cut out.
  Address allocate_range(Range range) CACHE_LOCKED;

  void count_allocation(size_t size) CACHE_LOCKED;
  void count_free(size_t size) CACHE_LOCKED { live_.remove(size); }
  void set_counted_for_device(bool counted) CACHE_LOCKED { live_.set_counted_for_device(counted); }

  [[nodiscard]] const FreeList& blocks() const CACHE_LOCKED { return blocks_; }
  [[nodiscard]] const Slabs& slabs() const CACHE_LOCKED { return slabs_; }
  /// A free block with room for `shape`.
  [[nodiscard]] FreeList::Index find(const Shape& shape) const CACHE_LOCKED;
  /// The free bytes that are not known to be idle.
  [[nodiscard]] size_t pending_bytes() const CACHE_LOCKED;

  [[nodiscard]] std::span<const RemoteFree> remote_frees() const CACHE_LOCKED {
    return remote_frees_;
  }
  /// Whether they have doubled since the last `drop_remote_frees`.
  [[nodiscard]] bool has_many_remote_frees() const CACHE_LOCKED {
    return remote_frees_.size() > many_remote_frees_;
  }
  /// Forgets the oldest, which have gone back to their slabs.
  void drop_remote_frees(size_t count) CACHE_LOCKED;

  // Epochs.

  [[nodiscard]] const Epochs& epochs() const CACHE_LOCKED { return epochs_; }
  /// The epoch that follows the stream's work so far, for `bytes` that will wait for it elsewhere.
  Epoch stamp(size_t bytes) CACHE_LOCKED;
  /// Bytes that came from other caches or wait elsewhere, and that no device-wide event covers.
  [[nodiscard]] size_t unfenced_bytes() const CACHE_LOCKED { return unfenced_bytes_; }
  void forget_unfenced(size_t bytes) CACHE_LOCKED {
    unfenced_bytes_ = excess(unfenced_bytes_, bytes);
  }

  /// After a free in a call on the stream: whether that call should seal. See `EventPolicy`.
  [[gnu::always_inline]] bool wants_event(size_t bytes_before, size_t merged,
                                          size_t threshold) CACHE_LOCKED {
    return !is_recordable_ &&
           policy_.wants_event(bytes_before, blocks_.bytes(), merged, live_bytes(), threshold);
  }
  /// Another stream was short of memory.
  void note_demand(size_t threshold) CACHE_LOCKED;

  /// The two halves of a seal. The first closes the epoch, so that the event, which comes later,
  /// covers every free in it and is not taken to cover those that follow. The stream must stay
  /// alive until the second returns. A failure seals nothing.
  OpenSeal begin_seal() CACHE_LOCKED;
  Error finish_seal(OpenSeal seal, StreamHandle stream,
                    size_t most_marks = Epochs::kFewMarks) noexcept CACHE_UNLOCKED;
  /// Both, if there are new frees. A null stream is the whole device.
  Error seal(StreamHandle stream, size_t most_marks = Epochs::kFewMarks) noexcept CACHE_UNLOCKED;
  /// Seals, if a thread that is not in a call on the stream may. Unbinding and announcing a capture
  /// take the device's mutex, so neither can happen meanwhile.
  void seal_from_afar() noexcept DEVICE_LOCKED CACHE_UNLOCKED;
  /// With an event that was recorded after `begin_seal` returned its epoch.
  void publish(Epochs::Mark mark) CACHE_LOCKED {
    epochs_.publish(std::move(mark), Epochs::kFewMarks);
  }

  /// Asks the device which sealed epochs are complete.
  void poll() CACHE_UNLOCKED;
  void complete(Epoch epoch) CACHE_LOCKED { epochs_.complete(epoch); }

  /// From its first free a cache is noticed: it is in the queue, or among those that misses look
  /// at.
  void notice() CACHE_LOCKED;
  void set_noticed(bool is_noticed) CACHE_LOCKED { is_noticed_ = is_noticed; }

 private:
  friend class CacheVisit;
  static constexpr size_t kFewRemoteFrees = 256;

  Epoch stamp() CACHE_LOCKED;
  size_t put_freed(Range range) CACHE_LOCKED;
  Slab* make_slab(unsigned size_class) CACHE_LOCKED;
  Epochs::Mark oldest_or_newest_mark(bool newest) CACHE_UNLOCKED;

  // What a hit touches comes first.
  SpinLock lock_{LockRank::kStreamCache};
  bool is_recordable_ CACHE_GUARDED = false;
  bool is_noticed_ CACHE_GUARDED;
  bool is_scattered_ CACHE_GUARDED = false;
  const CacheId id_;
  uint16_t captures_ CACHE_GUARDED = 0;
  /// Those of a kStream cache's StreamState. The key is 0 if the cache takes no hit.
  uintptr_t key_ CACHE_GUARDED = 0;
  uint64_t stream_id_ CACHE_GUARDED = 0;
  BlockMap& map_;
  std::atomic<uint64_t> allocations_{0};
  LiveCount live_;
  Epochs epochs_ CACHE_GUARDED;
  EventPolicy policy_ CACHE_GUARDED;
  Spill spill_ CACHE_GUARDED;
  FreeList blocks_ CACHE_GUARDED;
  Slabs slabs_ CACHE_GUARDED;

  const Zones& zones_;
  Events& events_;
  CacheQueue& queue_;
  Domain domain_ CACHE_GUARDED = nullptr;
  std::vector<RemoteFree> remote_frees_ CACHE_GUARDED;
  size_t many_remote_frees_ CACHE_GUARDED = kFewRemoteFrees;
  size_t unfenced_bytes_ CACHE_GUARDED = 0;
  std::atomic<uint32_t> visitors_{0};

  Role role_ DEVICE_GUARDED;
  bool is_of_framework_ DEVICE_GUARDED = false;
  uint32_t bindings_ DEVICE_GUARDED = 0;
  StreamHandle stream_ DEVICE_GUARDED = nullptr;
  Habits habits_ DEVICE_GUARDED;
};

/// Keeps a cache from being recycled.
class CacheVisit {
 public:
  CacheVisit() = default;
  explicit CacheVisit(StreamCache& cache) MILLPOND_REQUIRES(cache) : cache_(&cache) {
    cache.visitors_.fetch_add(1);
  }
  CacheVisit(CacheVisit&& other) noexcept : cache_(std::exchange(other.cache_, nullptr)) {}
  CacheVisit& operator=(CacheVisit&&) = delete;
  ~CacheVisit() {
    if (cache_ != nullptr) {
      cache_->visitors_.fetch_sub(1);
    }
  }
  StreamCache& operator*() const { return *cache_; }

 private:
  StreamCache* cache_ = nullptr;
};

[[gnu::always_inline]] inline void StreamCache::notice() {
  if (!is_noticed_) [[unlikely]] {
    is_noticed_ = true;
    queue_.push(id_);
  }
}

[[gnu::always_inline]] inline Epoch StreamCache::stamp() {
  // A cache with frees in its open epoch has been noticed.
  if (!epochs_.is_open_stamped()) [[unlikely]] {
    notice();
    epochs_.stamp();
  }
  return epochs_.newest();
}

[[gnu::always_inline]] inline void StreamCache::count_allocation(size_t size) {
  live_.add(size);
  allocations_.store(allocations() + 1, std::memory_order_relaxed);
}

[[gnu::always_inline]] inline Address StreamCache::allocate_slot(Slab& slab) {
  count_allocation(slab.slot_size);
  return slabs_.take_slot(slab);
}

[[gnu::always_inline]] inline Address StreamCache::allocate(size_t size) {
  if (starts_on_scraps()) [[unlikely]] {
    return 0;
  }
  if (size <= kMaxSlot) {
    const unsigned size_class = size_class_of(size);
    Slab* slab = slabs_.first(size_class);
    if (slab == nullptr && (slab = make_slab(size_class)) == nullptr) [[unlikely]] {
      return 0;
    }
    return allocate_slot(*slab);
  }
  size = round_up(size, kCell);
  FreeList::Index index = size <= kMaxSmallBlock ? blocks_.find_small(size) : FreeList::kNone;
  if (size > kMaxSmallBlock || (index == FreeList::kNone && !zones_.keeps_apart(false))) {
    index = blocks_.find(size);
  }
  if (index == FreeList::kNone) [[unlikely]] {
    return 0;
  }
  const Range hole = blocks_[index];
  Spill::Place place = Spill::Place::kFront;
  if (size > Zones::kBounds.back()) {
    spill_.note_large_block(hole.start + size);
  } else if (hole.end - hole.start >= Spill::kLongHole && zones_.has_large_pages(hole.start)) {
    place = spill_.place(hole, size, live_bytes(), key_ != kArenaKey);
    if (place == Spill::Place::kNowhere) [[unlikely]] {
      return 0;
    }
  }
  const Address address = place == Spill::Place::kBack ? blocks_.take_back(index, size)
                                                       : blocks_.take_front(index, size);
  map_.set(address, BlockEntry::live(id_, size));
  count_allocation(size);
  return address;
}

[[gnu::always_inline]] inline size_t StreamCache::put_freed(Range range) {
  const FreeBlock& block = blocks_.insert(FreeBlock::pending(range, stamp()), epochs_.completed());
  return block.dirty_end - block.start;
}

[[gnu::always_inline]] inline bool StreamCache::deallocate(Address address, size_t& merged) {
  const BlockEntry entry = map_.find(address);
  blocks_.reserve();
  if (entry.is(BlockEntry::kLive, id_) && address % kCell == 0) {
    live_.remove(entry.size());
    merged = put_freed({address, address + entry.size()});
    return true;
  }
  if (!entry.is(BlockEntry::kSlab, id_)) [[unlikely]] {
    return false;
  }
  Slab& slab = *entry.slab();
  const uint64_t slot = slab.live_slot_at(address);
  if (slot == 0) [[unlikely]] {
    return false;
  }
  slab.live_slots ^= slot;
  live_.remove(slab.slot_size);
  if (const FreeBlock* block = slabs_.put_slot(slab, slot, stamp(), epochs_.completed())) {
    merged = block->dirty_end - block->start;
  }
  return true;
}

}  // namespace millpond::pool
