#pragma once

#include <millpond/detail/framework_calls.h>
#include <millpond/pool.h>

#include <functional>
#include <memory>
#include <mutex>

#include "core/failure.h"
#include "pool/miss_path.h"
#include "pool/sleeper.h"
#include "trace/recorder.h"

namespace millpond::pool {

using millpond::detail::FrameworkStream;

class DevicePool;

/// A region, and the pool that its calls go to.
struct RegionHandle {
  DevicePool* pool = nullptr;
  Region* region = nullptr;
};

/// A stream-ordered pool over one source of pages and one of fences, which outlive it. Thread-safe,
/// and no call throws. The calls that hit are inline here; each has one way into the slow path.
///
/// Each tag has a pool of its own, which the device's main pool makes, and passes calls on to from
/// its slow path. Callers see only the main pool, whose figures and limit cover them all.
class DevicePool {
 public:
  /// Tags need `stash`; `root` is for their pools. Throws std::bad_alloc.
  DevicePool(const Options& options, Pages& pages, VirtualPages* virtual_pages, Fences& fences,
             HostBackup* stash = nullptr, DevicePool* root = nullptr);
  ~DevicePool();
  DevicePool(const DevicePool&) = delete;
  DevicePool& operator=(const DevicePool&) = delete;

  /// `on` is nothing for a call with no stream, a raw handle, a bound stream's lane, or a
  /// framework's stream, which for a free comes with whether it may be capturing.
  template <typename... On>
  [[gnu::always_inline]] Result<void*> allocate(size_t size, size_t alignment,
                                                On&&... on) noexcept {
    if (trace::is_on()) [[unlikely]] {
      return take_and_record(size, alignment, on...);
    }
    return take(size, alignment, on...);
  }
  template <typename... On>
  [[gnu::always_inline]] Error deallocate(void* pointer, On&&... on) noexcept {
    if (trace::is_on()) [[unlikely]] {
      record(pointer, 0, stream_of(on...), nullptr);
    }
    return put(pointer, on...);
  }
  /// Null unless the stream's own lane has room.
  void* reuse(size_t size, size_t alignment, const FrameworkStream& stream) noexcept;
  /// Records a device-wide event for the frees that wait for one, in every tag too.
  Error fence_frees() noexcept;
  Error declare_use(void* pointer, StreamHandle stream) noexcept;

  /// The lane stays valid until `unbind`.
  Result<Lane*> bind(StreamHandle stream) noexcept;
  void unbind(Lane& lane, bool had_announced) noexcept;
  void announce_capture(Lane& lane, bool begins) noexcept;

  /// Adds an allocation, or for size 0 a free, to the trace.
  void record(const void* block, size_t size, StreamHandle stream, TagName tag) const noexcept;

  Result<std::shared_ptr<Arena>> open_arena() noexcept;
  Error attach(const std::shared_ptr<Arena>& arena, StreamHandle stream) noexcept;
  void close_arena(Arena& arena) noexcept;

  /// A `tagged` region belongs to the calling thread's tag, if it has one.
  Result<RegionHandle> open_region(size_t capacity, bool tagged) noexcept;
  Error resize_region(Region& region, size_t size) noexcept;
  Error share_region(Region& region, size_t size, int& descriptor, bool writable) noexcept;
  Error close_region(Region& region) noexcept;

  Error sleep(TagName name, bool keep) noexcept;
  Error wake(TagName name) noexcept;
  Result<PoolStats> tag_stats(TagName name) noexcept;

  Error enable_peer_access(DeviceIndex peer) noexcept;
  Error enable_rdma() noexcept;

  Result<PoolStats> stats() noexcept;
  Error reset_peaks() noexcept;
  Error trim() noexcept;
  Error set_limit(size_t limit) noexcept;
  /// Gives back pages, after waiting for the device, if more than `limit` is reserved but not live.
  Error shrink_cache(size_t limit) noexcept;
  Error set_out_of_memory_handler(OutOfMemoryHandler handler, void* context) noexcept;

  /// Whether the range starts in this pool; an error if it then runs past the end of its block,
  /// or may not be touched that way now.
  Result<bool> check_range(Range range, bool writes) noexcept;

  /// Whether `pointer` could be one of this pool's live blocks, and no other pool's.
  bool may_own(const void* pointer) noexcept;
  [[nodiscard]] Fences& fences() const { return state_.fences; }
  [[nodiscard]] Device device() const { return state_.options.device; }
  [[nodiscard]] bool uses_virtual_memory() const {
    return state_.backing.virtual_pages() != nullptr;
  }
  /// Why it does not, or "".
  [[nodiscard]] const char* fallback_reason() const { return fallback_reason_; }

  /// In debug mode, logs the blocks that are still live. Makes no driver call.
  void report_leaks() noexcept;
  /// Checks every invariant. No other thread may be in the pool.
  Error validate() noexcept;

  // Around fork, so that the child finds no lock held.
  void lock_all() noexcept;
  void unlock_all() noexcept;

 private:
  Result<void*> take(size_t size, size_t alignment) noexcept;
  Result<void*> take(size_t size, size_t alignment, StreamHandle stream) noexcept;
  Result<void*> take(size_t size, size_t alignment, Lane& lane) noexcept;
  Result<void*> take(size_t size, size_t alignment, const FrameworkStream& stream) noexcept;
  Error put(void* pointer) noexcept;
  Error put(void* pointer, StreamHandle stream) noexcept;
  Error put(void* pointer, Lane& lane) noexcept;
  Error put(void* pointer, const FrameworkStream& stream, bool may_be_capturing) noexcept;

  static StreamHandle stream_of(StreamHandle stream = nullptr) { return stream; }
  static StreamHandle stream_of(const Lane& lane) { return lane.stream; }
  static StreamHandle stream_of(const FrameworkStream& stream, bool /*capturing*/ = false) {
    return stream.handle;
  }
  template <typename... On>
  [[gnu::noinline]] Result<void*> take_and_record(size_t size, size_t alignment,
                                                  On&... on) noexcept {
    const Result<void*> block = take(size, alignment, on...);
    block.ok() ? record(*block, size, stream_of(on...), current_tag()) : trace::flush();
    return block;
  }

  /// Whether a lane can serve the request with no more checks. Rounds `size` up to the alignment.
  bool is_ordinary(size_t& size, size_t alignment) const;
  static Address try_allocate(Lane& lane, size_t size) noexcept;
  bool try_deallocate(Lane& lane, Address address, StreamHandle stream) noexcept;

  Result<void*> allocate_bound_slowly(size_t size, size_t alignment, Lane& lane) noexcept;
  Error deallocate_bound_slowly(Address address, Lane& lane) noexcept;

  Address try_allocate(size_t size, size_t alignment, const FrameworkStream& stream) noexcept;
  Error free_for_framework(Address address, const FrameworkStream& stream, bool may_be_capturing);

  // `named` is the stream as a framework names it; otherwise the driver is asked.
  Result<void*> allocate_slowly(size_t size, size_t alignment, StreamHandle stream,
                                const StreamState* named = nullptr) noexcept;
  Result<Address> serve(size_t size, size_t alignment, StreamHandle stream,
                        const StreamState* named);
  Result<Address> serve_stream(size_t size, size_t alignment, StreamHandle stream);
  Result<Address> serve_framework(size_t size, size_t alignment, StreamHandle stream,
                                  const StreamState& named);
  Result<LaneVisit> visit(StreamHandle stream, const StreamState& seen);
  bool handler_wants_retry(size_t size, uint32_t retries, PoolLock& lock);
  Result<void*> allocate_tagged(size_t size, size_t alignment, StreamHandle stream,
                                const StreamState* named) noexcept;

  Error cover_caller() noexcept;
  Error deallocate_slowly(Address address, StreamHandle stream) noexcept;
  Error free_on_stream(Address address, StreamHandle stream, bool& may_quarantine);
  Error free_in_capture(Address address, StreamHandle stream, const StreamState& seen);
  Error free_on_lane(Address address, Lane& lane, StreamHandle stream);
  bool free_by_label(Address address, Lane& lane, StreamHandle stream);
  Error free_by_record(Address address, Lane& lane, StreamHandle stream);
  void tend(Lane& lane, StreamHandle stream) noexcept;

  /// Runs `body(lock)` under the pool's mutex, unless this is a forked child.
  template <typename Body>
  auto locked(Body body) noexcept -> decltype(body(std::declval<PoolLock&>())) {
    if (state_.health.load(std::memory_order_relaxed) == Health::kForked) {
      return state_.fences.halt_reason();
    }
    PoolLock lock(state_.mutex);
    return catch_host_exhaustion([&] { return body(lock); });
  }
  Result<bool> check_slot_range(Range range);
  Result<bool> check_recorded_range(Range range);
  Result<bool> check_block_range(Range range);
  Result<bool> check_region_range(Range range, bool writes);
  /// Null unless this is the main pool and one of its tags has the address. Takes no lock.
  [[nodiscard]] DevicePool* tagged_pool_at(Address address) const noexcept;
  Error recount_after(Error outcome) noexcept;

  // The rest need the mutex.
  Error require_virtual_memory(const char* feature) const;
  Result<DevicePool*> pool_of_tag(TagName name);
  Result<DevicePool*> pool_for_this_thread();
  Error fall_asleep(bool keep, PoolLock& lock);
  Error reap_regions();
  Error grant_access_again();
  Error validate_own();

  [[nodiscard]] size_t live_bytes() const;
  [[nodiscard]] size_t device_live_bytes() const;
  /// Tells the gauges of a change to the live bytes of a tag or a region.
  void recount();
  void refresh() noexcept;
  PoolStats measure();
  PoolStats measure_device();

  Error trim_own(PoolLock& lock);
  Error trim_all(PoolLock& lock);
  /// Gives up idle pages of the main pool, without waiting, before something else grows by `size`.
  void give_way(size_t size, bool may_fence, PoolLock& lock);
  [[nodiscard]] bool could_fit(size_t size) const;
  /// Whether trimming the device's other pools for a request of `size` gave anything back.
  bool trim_others(const DevicePool* except, size_t size, PoolLock& lock);
  /// Runs `attempt`, which reserves `size()` more bytes, within the limit; and again after ever
  /// dearer ways of making room.
  Error with_room(PoolLock& lock, const std::function<size_t()>& size,
                  const std::function<Error()>& attempt);

  Commons own_commons_;
  State state_;
  Guards guards_;
  Graphs graphs_;
  Ledger ledger_;
  Reclaimer reclaimer_;
  Placer placer_;
  MissPath miss_path_;
  Sleeper sleeper_;
  HostBackup* stash_;
  DevicePool* root_;
  /// Chains the main pool and its tags' pools. Only ever grows, so it is read with no lock.
  std::atomic<DevicePool*> next_{nullptr};
  const char* fallback_reason_ = "";
  OutOfMemoryHandler handler_ = nullptr;
  void* handler_context_ = nullptr;
  /// The number of lanes at which to recycle those that are finished.
  size_t lane_alarm_ = 0;
  /// The gauge counts a sleeping tag's blocks, which are not live.
  bool peak_restarts_at_wake_ = false;
};

inline bool DevicePool::is_ordinary(size_t& size, size_t alignment) const {
  if (size - 1 >= kMaxBlock || state_.health.load(std::memory_order_relaxed) != Health::kGood ||
      current_tag() != nullptr) {
    return false;
  }
  if (alignment != kMinAlignment) [[unlikely]] {
    if (alignment > kCell || !std::has_single_bit(alignment)) {
      return false;
    }
    // Slabs start on cells, and a size class keeps every power of two that divides the size.
    size = round_up(size, alignment);
  }
  return true;
}

[[gnu::always_inline]] inline Address DevicePool::try_allocate(Lane& lane, size_t size) noexcept {
  try {
    return lane.allocate(size);
  } catch (const std::bad_alloc&) {
    return 0;
  }
}

[[gnu::always_inline]] inline bool DevicePool::try_deallocate(Lane& lane, Address address,
                                                              StreamHandle stream) noexcept {
  const size_t before = lane.heap.bytes();
  size_t merged = 0;
  try {
    if (!lane.deallocate(address, merged)) [[unlikely]] {
      return false;
    }
  } catch (const std::bad_alloc&) {
    return false;
  }
  if (!lane.recordable &&
      lane.seal_policy.wants_event(before, lane.heap.bytes(), merged, lane.account.live(),
                                   state_.seal_threshold.load(std::memory_order_relaxed))) {
    (void)lane.timeline.seal(stream);
  }
  return true;
}

[[gnu::always_inline]] inline Result<void*> DevicePool::take(size_t size, size_t alignment,
                                                             Lane& lane) noexcept {
  if (size_t rounded = size; is_ordinary(rounded, alignment)) [[likely]] {
    const std::lock_guard guard(lane.lock);
    if (lane.announced_captures == 0) [[likely]] {
      if (const Address address = try_allocate(lane, rounded); address != 0) [[likely]] {
        return to_pointer(address);
      }
    }
  }
  return allocate_bound_slowly(size, alignment, lane);
}

[[gnu::always_inline]] inline Error DevicePool::put(void* pointer, Lane& lane) noexcept {
  state_.labels.prefetch(to_address(pointer));
  if (state_.health.load(std::memory_order_relaxed) == Health::kGood) [[likely]] {
    const std::lock_guard guard(lane.lock);
    if (lane.announced_captures == 0 && try_deallocate(lane, to_address(pointer), lane.stream))
        [[likely]] {
      return Error::Ok;
    }
  }
  return deallocate_bound_slowly(to_address(pointer), lane);
}

[[gnu::always_inline]] inline Result<void*> DevicePool::take(size_t size, size_t alignment,
                                                             StreamHandle stream) noexcept {
  StreamState seen;
  if (size_t rounded = size; is_ordinary(rounded, alignment) &&
                             state_.fences.inspect(stream, seen) == Error::Ok && !seen.capturing)
      [[likely]] {
    if (Lane* lane = state_.lanes.guess(seen.key)) [[likely]] {
      const std::lock_guard guard(lane->lock);
      if (lane->key == seen.key && lane->stream_id == seen.id) [[likely]] {
        if (const Address address = try_allocate(*lane, rounded); address != 0) [[likely]] {
          return to_pointer(address);
        }
      }
    }
  }
  return allocate_slowly(size, alignment, stream);
}

// A free checks the id too: the handle may have passed to a stream that no fence of the old one's
// covers.
[[gnu::always_inline]] inline Error DevicePool::put(void* pointer, StreamHandle stream) noexcept {
  state_.labels.prefetch(to_address(pointer));
  StreamState seen;
  if (pointer != nullptr && state_.health.load(std::memory_order_relaxed) == Health::kGood &&
      state_.fences.inspect(stream, seen) == Error::Ok && !seen.capturing) [[likely]] {
    if (Lane* lane = state_.lanes.guess(seen.key)) [[likely]] {
      const std::lock_guard guard(lane->lock);
      if (lane->key == seen.key && lane->stream_id == seen.id &&
          try_deallocate(*lane, to_address(pointer), stream)) [[likely]] {
        return Error::Ok;
      }
    }
  }
  return deallocate_slowly(to_address(pointer), stream);
}

}  // namespace millpond::pool
