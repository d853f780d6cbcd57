#include "pool/device/device_pool.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "core/profiler_range.h"

namespace millpond::pool {

DevicePool::DevicePool(const Options& options, Pages& pages, VirtualPages* virtual_pages,
                       Fences& fences, HostBackup* backup)
    : fences_(fences),
      health_(fences.health()),
      virtual_pages_(virtual_pages),
      options_(options),
      tracer_(options),
      mutex_(options.source == Source::kPinned ? LockRank::kPinnedPool : LockRank::kDevicePool,
             fences),
      budget_(options),
      heaps_(*this, options_, mutex_, budget_, pages, virtual_pages, fences, backup),
      ladder_(options_, mutex_, budget_, pages, fences, heaps_),
      buffers_(mutex_, fences, heaps_, ladder_, tracer_),
      naps_(mutex_, budget_, pages, heaps_, ladder_, backup) {}

void DevicePool::record_free(void* pointer, StreamHandle stream) const noexcept {
  tracer_.record(pointer, 0, stream, nullptr);
}

Result<void*> DevicePool::take(size_t size, size_t alignment) noexcept {
  size_t rounded = size;
  Heap* hit = route_hit(rounded, alignment).heap;
  if (const Address address = hit != nullptr ? hit->reuse(rounded) : 0; address != 0) [[likely]] {
    return to_pointer(address);
  }
  return ladder_.allocate(
      size, alignment, [] { return true; },
      [=](Heap& heap, size_t bytes) { return heap.serve(bytes, alignment); });
}

Result<void*> DevicePool::take_slowly(size_t size, size_t alignment, StreamHandle stream) noexcept {
  return ladder_.allocate(
      size, alignment, [] { return false; },
      [=](Heap& heap, size_t bytes) { return heap.serve(bytes, alignment, stream); });
}

Result<void*> DevicePool::take_slowly(size_t size, size_t alignment, Binding& binding) noexcept {
  const auto serve = [&](Heap& heap, size_t bytes) -> Result<Address> {
    MILLPOND_TRY(binding.extend_to(heap));
    Result<Address> block = Address{0};
    MILLPOND_TRY(binding.in_its_context([&] {
      block = heap.serve(bytes, alignment, binding.stream());
      return block.error();
    }));
    return block;
  };
  return ladder_.allocate(
      size, alignment, [] { return false; }, std::ref(serve));
}

Error DevicePool::put_slowly(Heap& heap, Address address, Binding& binding) noexcept {
  // Without its cache in this heap, the stream is only a raw one there.
  (void)binding.extend_to(heap);
  bool entered = false;
  const auto free = [&] {
    entered = true;
    return heap.frees().free(address, binding.stream());
  };
  // The caller cannot act on a failed free, so a passing fault gets a second try.
  const Error error = binding.in_its_context(free);
  return entered ? error : binding.in_its_context(free);
}

Address DevicePool::try_reuse(size_t size, size_t alignment,
                              const FrameworkStream& stream) noexcept {
  Heap* heap = route_hit(size, alignment).heap;
  return heap != nullptr ? heap->reuse(size, stream.key, stream.id) : 0;
}

void* DevicePool::reuse(size_t size, size_t alignment, const FrameworkStream& stream) noexcept {
  void* block = to_pointer(try_reuse(size, alignment, stream));
  if (trace::is_on()) [[unlikely]] {
    tracer_.record(block, size, stream.handle, current_tag());
  }
  return block;
}

Result<void*> DevicePool::take(size_t size, size_t alignment,
                               const FrameworkStream& stream) noexcept {
  if (const Address address = try_reuse(size, alignment, stream); address != 0) [[likely]] {
    return to_pointer(address);
  }
  return ladder_.allocate(
      size, alignment, [&] { return !stream.capturing && !*fences_.is_capturing(stream.handle); },
      [&](Heap& heap, size_t bytes) { return heap.serve(bytes, alignment, stream); });
}

Error DevicePool::fence_frees() noexcept {
  return mutex_.run([&](DeviceLock&) DEVICE_LOCKED {
    for (Heap* heap : heaps_.all()) {
      heap->waits().fence_device(StreamCaches::Scope::kAll);
    }
    return Error::Ok;
  });
}

Result<std::shared_ptr<Arena>> DevicePool::open_arena() noexcept {
  return mutex_.run([&](DeviceLock&)
                        DEVICE_LOCKED { return Result(heaps_.main().arenas().open()); });
}

Error DevicePool::attach(const std::shared_ptr<Arena>& arena, StreamHandle stream) noexcept {
  return mutex_.run([&](DeviceLock&) DEVICE_LOCKED {
    StreamState seen;
    MILLPOND_TRY(fences_.inspect(stream, seen));
    if (!seen.capturing || seen.capture_invalidated) {
      return fail(Error::InvalidState, "an arena attaches only to a stream that is capturing");
    }
    heaps_.main().collector().tidy();
    return heaps_.main().arenas().attach(arena, stream);
  });
}

void DevicePool::close_arena(Arena& arena) noexcept {
  (void)mutex_.run([&](DeviceLock&) DEVICE_LOCKED {
    arena.set_open(false);
    return Error::Ok;
  });
}

Error DevicePool::sleep(const Tag& tag, bool keep) noexcept {
  const ProfilerRange profiled("sleep");
  return mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED {
    naps_.discard_abandoned();
    const Result<Heap*> heap = heaps_.of_tag(tag);
    return heap.ok() ? (*heap)->sleeper().sleep(keep, lock) : heap.error();
  });
}

Error DevicePool::wake(const Tag& tag) noexcept {
  const ProfilerRange profiled("wake");
  const Result<size_t> missing = mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED {
    const Result<Heap*> heap = heaps_.of_tag(tag);
    return heap.ok() ? (*heap)->sleeper().prepare_wake(lock) : heap.error();
  });
  MILLPOND_TRY(missing.error());
  return ladder_.climb({*missing}, [&] {
    return mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED {
      return heaps_.find(tag.number)->sleeper().try_wake(lock);
    });
  });
}

Result<std::vector<Span<uint8_t>>> DevicePool::find_asleep(Range range) noexcept {
  return mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED {
    return Result(heaps_.holding(range.start).heap->sleeper().find(range, lock));
  });
}

Error DevicePool::move(const Tag& tag, bool to_host) noexcept {
  Heap* heap = nullptr;
  const Result<size_t> bytes = mutex_.run([&](DeviceLock&) DEVICE_LOCKED -> Result<size_t> {
    naps_.discard_abandoned();
    const Result<Heap*> found = heaps_.of_tag(tag);
    MILLPOND_TRY(found.error());
    heap = *found;
    return to_host ? 0 : heap->pages().on_host().bytes();
  });
  MILLPOND_TRY(bytes.error());
  const auto attempt = [&] {
    return mutex_.run([&](DeviceLock& lock)
                          DEVICE_LOCKED { return heap->mover().move(to_host, lock); });
  };
  return ladder_.climb({.size = *bytes, .returning = heap}, std::ref(attempt));
}

Error DevicePool::set_overflow(const Tag& tag, Overflow overflow) noexcept {
  return mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED {
    const Result<Heap*> heap = heaps_.of_tag(tag);
    return heap.ok() ? (*heap)->mover().set_overflow(overflow, lock) : heap.error();
  });
}

Error DevicePool::set_host_limit(size_t limit) noexcept {
  return mutex_.run([&](DeviceLock&) DEVICE_LOCKED {
    if (const size_t taken = budget_.host().taken(); taken > limit) {
      return fail(Error::InvalidState, "cannot lower the host limit to %s: %s are on the host",
                  SizeText(limit).c_str(), SizeText(taken).c_str());
    }
    budget_.host().set_limit(limit, false);
    return Error::Ok;
  });
}

Result<PoolStats> DevicePool::tag_stats(const Tag& tag) noexcept {
  return mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED -> Result<PoolStats> {
    const Result<Heap*> heap = heaps_.of_tag(tag);
    MILLPOND_TRY(heap.error());
    (*heap)->refresh(lock);
    return (*heap)->measure();
  });
}

Error DevicePool::enable_peer_access(DeviceIndex peer) noexcept {
  return mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED {
    MILLPOND_TRY(heaps_.require_virtual_memory("peer access"));
    const auto had_to_wait = [&](Heap* heap)
                                 DEVICE_LOCKED { return heap->pages().wait_for_asides(lock); };
    for (bool waited = true; waited;) {
      const std::span<Heap* const> heaps = heaps_.all();
      waited = std::any_of(heaps.begin(), heaps.end(), had_to_wait);
    }
    if (virtual_pages_->has_peer(peer)) {
      return Error::Ok;
    }
    MILLPOND_TRY(virtual_pages_->set_peer(peer, true));
    for (Heap* heap : heaps_.all()) {
      if (const Error error = heap->pages().grant_access_again(); error != Error::Ok) {
        (void)virtual_pages_->set_peer(peer, false);
        return error;
      }
    }
    return Error::Ok;
  });
}

Error DevicePool::enable_rdma() noexcept {
  return mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED {
    MILLPOND_TRY(heaps_.require_virtual_memory("RDMA"));
    const PageTable& pages = heaps_.main().pages();
    MILLPOND_TRY(!pages.pages_stay() && heaps_.live_bytes() == 0 ? trim_heaps(lock) : Error::Ok);
    if (pages.pages_stay()) {
      return Error::Ok;
    }
    const std::span<Heap* const> heaps = heaps_.all();
    const auto is_awake = [](const Heap* heap) { return heap->sleep_state().is_awake(); };
    if (budget_.taken() != 0 || !std::all_of(heaps.begin(), heaps.end(), is_awake)) {
      return fail(Error::InvalidState,
                  "RDMA must be enabled while the pool is empty, as its pages are made for it");
    }
    MILLPOND_TRY(virtual_pages_->enable_rdma());
    for (Heap* heap : heaps) {
      heap->pages().keep_in_place();
    }
    return Error::Ok;
  });
}

Error DevicePool::keep_pages_in_place() noexcept {
  return mutex_.run([&](DeviceLock&) DEVICE_LOCKED {
    for (Heap* heap : heaps_.all()) {
      heap->pages().keep_in_place();
    }
    return Error::Ok;
  });
}

Result<PoolStats> DevicePool::stats() noexcept {
  return mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED {
    for (Heap* heap : heaps_.all()) {
      heap->refresh(lock);
    }
    return Result(heaps_.measure());
  });
}

size_t DevicePool::reserved_bytes() noexcept {
  return *mutex_.run([&](DeviceLock&) DEVICE_LOCKED { return Result(budget_.taken()); });
}

Result<millpond::detail::Reserved> DevicePool::reserved_with_foreign() noexcept {
  return mutex_.run([&](DeviceLock&) DEVICE_LOCKED { return Result(budget_.with_foreign()); });
}

Error DevicePool::add_foreign(size_t bytes) noexcept {
  return mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED {
    MILLPOND_TRY(budget_.admits_foreign(bytes) ? Error::Ok : trim_heaps(lock));
    if (!budget_.admits_foreign(bytes)) {
      return fail(Error::MemoryAllocationFailed, "%s more would pass the limit",
                  SizeText(bytes).c_str());
    }
    budget_.add_foreign(bytes);
    return Error::Ok;
  });
}

void DevicePool::remove_foreign(size_t bytes) noexcept {
  (void)mutex_.run([&](DeviceLock&) DEVICE_LOCKED {
    budget_.remove_foreign(bytes);
    return Error::Ok;
  });
}

Result<millpond::detail::Stretches> DevicePool::held_addresses() noexcept {
  return mutex_.run([&](DeviceLock&) DEVICE_LOCKED {
    std::vector<millpond::detail::Stretch> all;
    for (const Heap* heap : heaps_.all()) {
      heap->list_held_addresses(all);
    }
    return Result(unite(std::move(all)));
  });
}

Error DevicePool::reset_peaks() noexcept {
  return mutex_.run([&](DeviceLock&) DEVICE_LOCKED {
    heaps_.reset_peaks();
    return Error::Ok;
  });
}

Error DevicePool::trim_heaps(DeviceLock& lock) {
  for (Heap* heap : heaps_.all()) {
    MILLPOND_TRY(heap->shrinker().trim(lock));
  }
  return Error::Ok;
}

Error DevicePool::trim_device_memory() noexcept {
  return mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED {
    naps_.discard_abandoned();
    MILLPOND_TRY(trim_heaps(lock));
    ladder_.forget_losses();
    for (Heap* heap : heaps_.all()) {
      heap->throttle().forget_timeouts();
    }
    return Error::Ok;
  });
}

Error DevicePool::trim() noexcept {
  MILLPOND_TRY(trim_device_memory());
  return mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED {
    for (Heap* heap : heaps_.all()) {
      heap->sleeper().release_host_memory(lock);
    }
    naps_.release_host_memory(lock);
    return Error::Ok;
  });
}

Error DevicePool::set_limit(size_t limit, bool covers_foreign) noexcept {
  return mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED {
    if (budget_.taken() > limit) {
      heaps_.wait_for_sleepers(lock);
      MILLPOND_TRY(trim_heaps(lock));
    }
    for (Heap* heap : heaps_.all()) {
      // Only whole pages move, so a tight limit needs fine ones.
      if (heap->sleep_state().is_awake() && heap->is_too_coarse_for(limit)) {
        heap->collector().collect(nullptr, Collector::Effort::kThorough);
        MILLPOND_TRY(heap->shrinker().release_idle_pages(lock));
      }
    }
    if (budget_.taken() > limit) {
      return fail(Error::InvalidState,
                  "cannot lower the limit to %s: %s stay reserved for %s that are live",
                  SizeText(limit).c_str(), SizeText(budget_.taken()).c_str(),
                  SizeText(heaps_.live_bytes()).c_str());
    }
    budget_.set_limit(limit, covers_foreign);
    return Error::Ok;
  });
}

Error DevicePool::set_throttle(bool on) noexcept {
  return mutex_.run([&](DeviceLock&) DEVICE_LOCKED {
    budget_.set_throttled(on ? Throttled::kAll : Throttled::kNone);
    return Error::Ok;
  });
}

bool DevicePool::throttle(EventHandle oldest, size_t pending, size_t peak) noexcept {
  return *mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED {
    return Result(heaps_.main().throttle().wait(oldest, pending, peak, lock));
  });
}

Error DevicePool::shrink_cache(size_t limit) noexcept {
  return mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED {
    Heap& main = heaps_.main();
    const auto cached = [&]()
                            DEVICE_LOCKED { return excess(budget_.reserved(), main.live_bytes()); };
    if (cached() <= limit || fences_.knows_of_capture() || !is_healthy()) {
      return Error::Ok;
    }
    MILLPOND_TRY(main.shrinker().gather_everything(lock));
    return main.shrinker().release_idle_pages(lock, excess(cached(), limit));
  });
}

Result<size_t> DevicePool::give_back(size_t bytes, bool may_wait) noexcept {
  return mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED -> Result<size_t> {
    Heap& main = heaps_.main();
    if (may_wait) {
      MILLPOND_TRY(main.shrinker().gather_everything(lock));
    } else {
      main.collector().collect(nullptr, Collector::Effort::kThorough);
    }
    const size_t before = budget_.reserved();
    MILLPOND_TRY(main.shrinker().release_idle_pages(lock, bytes));
    return excess(before, budget_.reserved());
  });
}

Error DevicePool::drop_events(std::optional<Domain> only) noexcept {
  return mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED {
    for (Heap* heap : heaps_.all()) {
      MILLPOND_TRY(heap->waits().drop_events(only, lock));
    }
    return Error::Ok;
  });
}

Error DevicePool::set_out_of_memory_handler(OutOfMemoryHandler handler, void* context) noexcept {
  return mutex_.run([&](DeviceLock&) DEVICE_LOCKED {
    ladder_.set_handler(handler, context);
    return Error::Ok;
  });
}

void DevicePool::report_leaks() noexcept {
  if (options_.debug != DebugMode::kOff) {
    (void)mutex_.run([&](DeviceLock&) DEVICE_LOCKED {
      heaps_.main().report_leaks();
      return Error::Ok;
    });
  }
}

Error DevicePool::validate() noexcept {
  return mutex_.run([&](DeviceLock&) DEVICE_LOCKED {
    size_t reserved = 0;
    for (Heap* heap : heaps_.all()) {
      MILLPOND_TRY(heap->validate());
      reserved += heap->pages().reserved().bytes();
    }
    return reserved == budget_.taken() && reserved <= budget_.limit()
               ? Error::Ok
               : fail(Error::Internal, "the device's reserved figure is wrong, or past the limit");
  });
}

// The mutex is held from the end of this to the end of the next.
void DevicePool::lock_all() noexcept MILLPOND_UNANALYSED {
  const auto is_in_transition = [](const Heap* heap)
                                    DEVICE_LOCKED { return heap->is_in_transition(); };
  for (mutex_.lock_for_fork();
       std::any_of(heaps_.all().begin(), heaps_.all().end(), is_in_transition);
       mutex_.lock_for_fork()) {
    mutex_.unlock_after_fork();
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  for (Heap* heap : heaps_.all()) {
    heap->lock_for_fork();
  }
}

void DevicePool::unlock_all() noexcept MILLPOND_UNANALYSED {
  for (Heap* heap : heaps_.all()) {
    heap->unlock_after_fork();
  }
  mutex_.unlock_after_fork();
}

}  // namespace millpond::pool
