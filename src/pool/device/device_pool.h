#pragma once

#include <bit>
#include <memory>

#include "pool/device/binding.h"
#include "pool/device/buffers.h"
#include "pool/device/naps.h"
#include "pool/device/private_arena.h"

namespace millpond::pool {

/// A stream-ordered pool over one source of pages and one of fences, which outlive it. It sends
/// each call to the right heap, and its figures and limit cover them all. Thread-safe, and no call
/// throws. The calls that hit are inline here; each has one way into the slow path.
class DevicePool {
 public:
  /// Tags need `backup`. Throws std::bad_alloc.
  DevicePool(const Options& options, Pages& pages, VirtualPages* virtual_pages, Fences& fences,
             HostBackup* backup = nullptr);
  DevicePool(const DevicePool&) = delete;
  DevicePool& operator=(const DevicePool&) = delete;

  /// `on` is nothing for a call with no stream, a raw handle, a binding, or a framework's stream,
  /// which for a free comes with whether it may be capturing. A free also takes `AlreadyIdle`.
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
      record_free(pointer, stream_of(on...));
    }
    return put(heaps_.holding(to_address(pointer)), to_address(pointer), on...);
  }
  /// Null unless the stream's own cache has room.
  void* reuse(size_t size, size_t alignment, const FrameworkStream& stream) noexcept;
  Error declare_use(void* pointer, StreamHandle stream) noexcept {
    return heaps_.holding(to_address(pointer))
        .heap->frees()
        .declare_use(to_address(pointer), stream);
  }
  /// See `Fences::require_covered_context`.
  Error check_caller() noexcept {
    return is_healthy() ? fences_.require_covered_context() : fences_.halt_reason();
  }
  /// See `FreePath::cover_caller`.
  Error cover_caller() noexcept { return heaps_.main().frees().cover_caller(); }
  /// Records a device-wide event for the frees that wait for one, in every heap.
  Error fence_frees() noexcept;

  Binding make_binding() { return {mutex_, fences_, heaps_}; }
  Naps& naps() { return naps_; }
  Buffers& buffers() { return buffers_; }
  /// Throws std::bad_alloc.
  std::unique_ptr<PrivateArena> make_private_arena() {
    return std::make_unique<PrivateArena>(mutex_, heaps_, ladder_, tracer_);
  }

  // An arena for captures to share, in the main heap.
  Result<std::shared_ptr<Arena>> open_arena() noexcept;
  Error attach(const std::shared_ptr<Arena>& arena, StreamHandle stream) noexcept;
  void close_arena(Arena& arena) noexcept;

  Error sleep(const Tag& tag, bool keep) noexcept;
  Error wake(const Tag& tag) noexcept;
  Result<std::vector<Span<uint8_t>>> find_asleep(Range range) noexcept;
  Error move(const Tag& tag, bool to_host) noexcept;
  Error set_overflow(const Tag& tag, Overflow overflow) noexcept;
  Error set_host_limit(size_t limit) noexcept;
  Result<PoolStats> tag_stats(const Tag& tag) noexcept;

  /// Calls `body` with the `Exports` of one of its heaps, under the mutex.
  template <typename Body>
  auto with_exports(Heap& heap, Body body) noexcept {
    return mutex_.run([&](DeviceLock&) DEVICE_LOCKED { return body(heap.exports()); });
  }

  Error enable_peer_access(DeviceIndex peer) noexcept;
  Error enable_rdma() noexcept;
  /// From now on pages stay as they do for RDMA, though they may not have been made for it.
  Error keep_pages_in_place() noexcept;

  Result<PoolStats> stats() noexcept;
  /// Makes no driver call. 0 in a forked child.
  size_t reserved_bytes() noexcept;
  Result<millpond::detail::Reserved> reserved_with_foreign() noexcept;
  /// Counts a segment of another allocator's. It may trim to keep within the limit, or else refuse.
  Error add_foreign(size_t bytes) noexcept;
  void remove_foreign(size_t bytes) noexcept;
  Result<millpond::detail::Stretches> held_addresses() noexcept;
  Error reset_peaks() noexcept;
  Error trim() noexcept;
  /// The same, but the host memory of earlier sleeps stays for the next.
  Error trim_device_memory() noexcept;
  Error set_limit(size_t limit, bool covers_foreign = false) noexcept;
  Error set_throttle(bool on) noexcept;
  /// See `Throttle::wait`.
  bool throttle(EventHandle oldest, size_t pending, size_t peak) noexcept;
  /// Gives back pages, after waiting for the device, if more than `limit` is reserved but not live.
  Error shrink_cache(size_t limit) noexcept;
  /// Gives back about `bytes` of the main heap's idle pages, and returns how many it did. Only with
  /// `may_wait` does it wait for frees that are still pending.
  Result<size_t> give_back(size_t bytes, bool may_wait) noexcept;
  /// Waits for all that has been freed, and then destroys every event, before their context ends.
  /// With a domain, it waits only for the frees on that one's streams.
  Error drop_events(std::optional<Domain> only = {}) noexcept;
  Error set_out_of_memory_handler(OutOfMemoryHandler handler, void* context) noexcept;

  [[nodiscard]] Fences& fences() const { return fences_; }
  [[nodiscard]] Device device() const { return options_.device; }
  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] bool uses_virtual_memory() const { return *fallback_reason() == '\0'; }
  /// Why it does not, or "".
  [[nodiscard]] const char* fallback_reason() const { return heaps_.fallback_reason(); }

  /// In debug mode, logs the blocks that are still live. Makes no driver call.
  void report_leaks() noexcept;
  /// Checks every invariant. No other thread may be in the pool.
  Error validate() noexcept;

  // Around fork, so that the child finds no lock held and no work half done.
  void lock_all() noexcept;
  void unlock_all() noexcept;

 private:
  using Route = Heaps::Route;

  Result<void*> take(size_t size, size_t alignment) noexcept;
  Result<void*> take(size_t size, size_t alignment, StreamHandle stream) noexcept;
  Result<void*> take(size_t size, size_t alignment, Binding& binding) noexcept;
  Result<void*> take(size_t size, size_t alignment, const FrameworkStream& stream) noexcept;
  static Error put(Route route, Address address) noexcept {
    return route.heap->frees().free(address);
  }
  static Error put(Route route, Address address, AlreadyIdle idle) noexcept {
    return route.heap->frees().free(address, idle);
  }
  Error put(Route route, Address address, StreamHandle stream) noexcept;
  Error put(Route route, Address address, Binding& binding) noexcept;
  static Error put(Route route, Address address, const FrameworkStream& stream,
                   bool may_be_capturing) noexcept {
    route.heap->prefetch(address);
    return route.heap->frees().free(address, stream, may_be_capturing);
  }

  Result<void*> take_slowly(size_t size, size_t alignment, StreamHandle stream) noexcept;
  Result<void*> take_slowly(size_t size, size_t alignment, Binding& binding) noexcept;
  static Error put_slowly(Heap& heap, Address address, Binding& binding) noexcept;

  static StreamHandle stream_of(StreamHandle stream = nullptr) { return stream; }
  static StreamHandle stream_of(AlreadyIdle) { return nullptr; }
  static StreamHandle stream_of(const Binding& binding) { return binding.stream(); }
  static StreamHandle stream_of(const FrameworkStream& stream, bool /*capturing*/ = false) {
    return stream.handle;
  }
  template <typename... On>
  [[gnu::noinline]] Result<void*> take_and_record(size_t size, size_t alignment,
                                                  On&... on) noexcept {
    return tracer_.record(take(size, alignment, on...), size, stream_of(on...));
  }
  void record_free(void* pointer, StreamHandle stream) const noexcept;

  [[nodiscard]] bool is_healthy() const {
    return health_.load(std::memory_order_relaxed) == Health::kGood;
  }
  /// The heap whose caches can serve the request with no more checks, or null. Rounds `size` up to
  /// the alignment.
  Route route_hit(size_t& size, size_t alignment);
  Address try_reuse(size_t size, size_t alignment, const FrameworkStream& stream) noexcept;
  Error trim_heaps(DeviceLock& lock) DEVICE_LOCKED;

  Fences& fences_;
  const std::atomic<Health>& health_;
  VirtualPages* virtual_pages_;
  const Options options_;
  const Tracer tracer_;
  DeviceMutex mutex_;
  Budget budget_;
  Heaps heaps_;
  RoomLadder ladder_;
  Buffers buffers_;
  Naps naps_;
};

/// The pool that could have a block at this address, or null. Takes no lock.
inline DevicePool* pool_holding(const void* pointer) noexcept {
  const AddressOwner* owner = address_directory.find(to_address(pointer)).owner;
  return owner != nullptr ? owner->pool() : nullptr;
}

/// The pool in which a copy's range starts, or null if none; an error if it then runs past the end
/// of its block, or may not be touched that way now. Takes no lock of any other pool.
inline Result<DevicePool*> check_range(Range range, bool writes) noexcept {
  const AddressDirectory::Entry entry = address_directory.find(range.start);
  const Result<bool> found =
      entry.owner != nullptr
          ? static_cast<Heap*>(entry.owner)->ranges().check(range, entry.kind, writes)
          : false;
  MILLPOND_TRY(found.error());
  return *found ? entry.owner->pool() : nullptr;
}

[[gnu::always_inline]] inline Heaps::Route DevicePool::route_hit(size_t& size, size_t alignment) {
  if (size - 1 >= kMaxBlock || !is_healthy()) [[unlikely]] {
    return {};
  }
  if (alignment != kMinAlignment) [[unlikely]] {
    if (alignment > kCell || !std::has_single_bit(alignment)) {
      return {};
    }
    // Slabs start on cells, and a size class keeps every power of two that divides the size.
    size = round_up(size, alignment);
  }
  return heaps_.for_hit();
}

[[gnu::always_inline]] inline Result<void*> DevicePool::take(size_t size, size_t alignment,
                                                             Binding& binding) noexcept {
  size_t rounded = size;
  const Route route = route_hit(rounded, alignment);
  if (StreamCache* cache = route.heap != nullptr ? binding.cache(route.number) : nullptr)
      [[likely]] {
    if (const Address address = Heap::reuse(rounded, *cache); address != 0) [[likely]] {
      return to_pointer(address);
    }
  }
  return take_slowly(size, alignment, binding);
}

[[gnu::always_inline]] inline Error DevicePool::put(Route route, Address address,
                                                    Binding& binding) noexcept {
  Heap& heap = *route.heap;
  heap.prefetch(address);
  StreamCache* cache = binding.cache(route.number);
  const auto seal = [&](StreamCache::OpenSeal open) { binding.finish_seal(*cache, open); };
  if (cache != nullptr && is_healthy() && heap.take_back_bound(address, *cache, seal)) [[likely]] {
    return Error::Ok;
  }
  return put_slowly(heap, address, binding);
}

[[gnu::always_inline]] inline Result<void*> DevicePool::take(size_t size, size_t alignment,
                                                             StreamHandle stream) noexcept {
  size_t rounded = size;
  StreamState seen;
  Heap* heap = route_hit(rounded, alignment).heap;
  if (heap != nullptr && fences_.inspect(stream, seen) == Error::Ok && !seen.capturing) [[likely]] {
    if (const Address address = heap->reuse(rounded, seen.key, seen.id); address != 0) [[likely]] {
      return to_pointer(address);
    }
  }
  return take_slowly(size, alignment, stream);
}

[[gnu::always_inline]] inline Error DevicePool::put(Route route, Address address,
                                                    StreamHandle stream) noexcept {
  Heap& heap = *route.heap;
  heap.prefetch(address);
  StreamState seen;
  if (address != 0 && is_healthy() && fences_.inspect(stream, seen) == Error::Ok &&
      !seen.capturing && heap.take_back(address, stream, seen)) [[likely]] {
    return Error::Ok;
  }
  return heap.frees().free(address, stream);
}

}  // namespace millpond::pool
