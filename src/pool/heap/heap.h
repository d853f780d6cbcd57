#pragma once

#include "pool/heap/exports.h"
#include "pool/heap/free_path.h"
#include "pool/heap/mover.h"
#include "pool/heap/named_streams.h"
#include "pool/heap/napper.h"
#include "pool/heap/range_check.h"
#include "pool/heap/sleeper.h"

namespace millpond::pool {

/// One address space, with its caches, arenas and page table. A device has a main heap, and one for
/// each tag; they know nothing of each other, and share only the mutex, the budget and the device's
/// gauge. This class makes the parts and has the calls that hit. Thread-safe.
class Heap final : public AddressOwner {
 public:
  /// `tag` is null for the main heap. Throws std::bad_alloc.
  Heap(DevicePool& pool, const Options& options, const Tag* tag, DeviceMutex& mutex, Budget& budget,
       LiveGauge& device_gauge, Pages& pages, VirtualPages* virtual_pages, Fences& fences,
       HostBackup* backup);
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;

  [[nodiscard]] const Tag* tag() const { return sleep_.tag(); }
  [[nodiscard]] bool is_virtual() const { return home_.is_virtual(); }
  [[nodiscard]] const SleepState& sleep_state() const { return sleep_; }

  // The hits. Each takes one cache's lock and no other, and gives 0 or false if that will not do.
  // `size` is from 1 to kMaxBlock, and a multiple of any alignment above the least.

  Address reuse(size_t size) noexcept;
  Address reuse(size_t size, uintptr_t key, uint64_t stream_id) noexcept;
  static Address reuse(size_t size, StreamCache& bound) noexcept;
  void prefetch(Address address) const { map_.prefetch(address); }
  bool take_back(Address address, StreamHandle stream, const StreamState& seen) noexcept;
  /// `seal` ends an `OpenSeal` on the bound stream.
  template <typename Seal>
  [[gnu::always_inline]] bool take_back_bound(Address address, StreamCache& bound,
                                              Seal seal) noexcept {
    return take_back(address, bound, nullptr, seal);
  }

  // The misses: a block, or 0 if this heap has no room.

  Result<Address> serve(size_t size, size_t alignment) noexcept DEVICE_UNLOCKED;
  Result<Address> serve(size_t size, size_t alignment,
                        StreamHandle stream) noexcept DEVICE_UNLOCKED;
  Result<Address> serve(size_t size, size_t alignment,
                        const FrameworkStream& stream) noexcept DEVICE_UNLOCKED;

  // The parts that the device's pool drives. Each says which locks its calls need.

  FreePath& frees() { return free_path_; }
  [[nodiscard]] const RangeCheck& ranges() const { return range_check_; }
  Collector& collector() { return collector_; }
  DeviceWaits& waits() { return waits_; }
  Shrinker& shrinker() { return shrinker_; }
  Throttle& throttle() { return throttle_; }
  Sleeper& sleeper() { return sleeper_; }
  Mover& mover() { return mover_; }
  Napper& napper() { return napper_; }
  /// Of its sleeps, wakes and moves.
  Turns& turns() { return turns_; }
  Exports& exports() { return exports_; }
  Arenas& arenas() { return arenas_; }
  NamedStreams& named_streams() { return named_streams_; }
  Regions& regions() { return regions_; }
  PageTable& pages() { return pages_; }

  /// Null if the stream has none here.
  [[nodiscard]] StreamCache* cache_of(const StreamState& stream) const DEVICE_LOCKED {
    return caches_.find(stream);
  }
  /// The streamless cache's epoch that follows all work so far.
  Epoch now() { return FencePoint::now_on(caches_.streamless(), 0).epoch; }

  /// Reserved for blocks and not live, near enough for a policy.
  [[nodiscard]] size_t unused_bytes() const DEVICE_LOCKED {
    return excess(pages_.reserved(PageTable::Use::kBlocks), gauge_.live());
  }
  /// Of its blocks, with its regions outside.
  [[nodiscard]] const LiveGauge& gauge() const { return gauge_; }
  [[nodiscard]] size_t region_bytes() const { return regions_.live_bytes(); }
  void set_counted_for_device(bool counted) DEVICE_LOCKED {
    caches_.set_counted_for_device(counted);
    regions_.set_counted_for_device(counted);
  }
  /// Without what is asleep, and at least without what is on the host.
  [[nodiscard]] size_t live_bytes() const DEVICE_LOCKED;
  [[nodiscard]] std::vector<Range> home_pages() const DEVICE_LOCKED { return home_.pages(); }
  /// Adds those of `detail::held_addresses`, in any order.
  void list_held_addresses(std::vector<millpond::detail::Stretch>& all) const DEVICE_LOCKED;
  /// Whether it has pages too large to move well under this limit.
  [[nodiscard]] bool is_too_coarse_for(size_t limit) const DEVICE_LOCKED;

  /// Learns what has ended. The figures are true without this, only staler.
  void refresh(DeviceLock& lock) noexcept DEVICE_LOCKED;
  [[nodiscard]] PoolStats measure() const DEVICE_LOCKED;
  void reset_peaks() DEVICE_LOCKED;

  /// No other thread may be in the heap.
  Error validate() const DEVICE_LOCKED;
  void report_leaks() const DEVICE_LOCKED;

  /// Some thread is at work on the heap with the mutex free, which a child could never finish.
  [[nodiscard]] bool is_in_transition() const DEVICE_LOCKED {
    return turns_.is_taken() || pages_.has_asides();
  }
  void lock_for_fork() DEVICE_LOCKED;
  void unlock_after_fork() DEVICE_LOCKED;

 private:
  static Address try_allocate(StreamCache& cache, size_t size) noexcept MILLPOND_REQUIRES(cache);
  /// `seen` is null for a bound stream.
  template <typename Seal>
  bool take_back(Address address, StreamCache& cache, const StreamState* seen,
                 Seal finish) noexcept;
  Result<Address> serve(Request& request) noexcept DEVICE_UNLOCKED;

  DeviceMutex& mutex_;
  Fences& fences_;
  const Budget& budget_;
  SleepState sleep_;
  Turns turns_;
  BlockMap map_;
  LiveGauge gauge_;
  Events events_;
  PageTable pages_;
  HomeRange home_;
  StreamCaches caches_;
  AliasWindows windows_;
  Regions regions_;
  Growth growth_;
  DebugBlocks debug_;
  Arenas arenas_;
  TrackedBlocks tracked_;
  DeviceWaits waits_;
  Collector collector_;
  Shrinker shrinker_;
  Carver carver_;
  Placer placer_;
  Throttle throttle_;
  PageTrade trade_;
  Lenders lenders_;
  MissPath miss_path_;
  NamedStreams named_streams_;
  FreePath free_path_;
  RangeCheck range_check_;
  Sleeper sleeper_;
  Mover mover_;
  Napper napper_;
  Exports exports_;
};

[[gnu::always_inline]] inline Address Heap::try_allocate(StreamCache& cache, size_t size) noexcept {
  try {
    return cache.allocate(size);
  } catch (const std::bad_alloc&) {
    return 0;
  }
}

[[gnu::always_inline]] inline Address Heap::reuse(size_t size) noexcept {
  if (free_path_.wants_early_fence()) [[unlikely]] {
    return 0;
  }
  StreamCache& idle = caches_.idle();
  const Locked guard(idle);
  return try_allocate(idle, size);
}

[[gnu::always_inline]] inline Address Heap::reuse(size_t size, uintptr_t key,
                                                  uint64_t stream_id) noexcept {
  StreamCache* cache = caches_.guess(key);
  if (cache == nullptr) [[unlikely]] {
    return 0;
  }
  const Locked guard(*cache);
  return cache->serves(key, stream_id) ? try_allocate(*cache, size) : 0;
}

[[gnu::always_inline]] inline Address Heap::reuse(size_t size, StreamCache& bound) noexcept {
  const Locked guard(bound);
  return !bound.has_announced_capture() ? try_allocate(bound, size) : 0;
}

// A free checks the id too: the handle may have passed to a stream that no fence of the old one's
// covers.
template <typename Seal>
[[gnu::always_inline]] inline bool Heap::take_back(Address address, StreamCache& cache,
                                                   const StreamState* seen, Seal finish) noexcept {
  StreamCache::OpenSeal seal{};
  try {
    const Locked guard(cache);
    const size_t before = cache.blocks().bytes();
    size_t merged = 0;
    const bool may_use =
        seen != nullptr ? cache.serves(seen->key, seen->id) : !cache.has_announced_capture();
    if (!may_use || !cache.deallocate(address, merged)) [[unlikely]] {
      return false;
    }
    if (cache.is_recordable() || !cache.wants_event(before, merged, caches_.event_threshold()))
        [[likely]] {
      return true;
    }
    seal = cache.begin_seal();
  } catch (const std::bad_alloc&) {
    return false;
  }
  finish(seal);
  return true;
}

[[gnu::always_inline]] inline bool Heap::take_back(Address address, StreamHandle stream,
                                                   const StreamState& seen) noexcept {
  StreamCache* cache = caches_.guess(seen.key);
  return cache != nullptr && take_back(address, *cache, &seen, [=](StreamCache::OpenSeal seal) {
           (void)cache->finish_seal(seal, stream);
         });
}

}  // namespace millpond::pool
