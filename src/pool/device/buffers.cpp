#include "pool/device/buffers.h"

#include "core/profiler_range.h"

namespace millpond::pool {

// A trace has no resizing, so it gets a free and an allocation.
void Buffers::record(const Handle& handle, size_t size) const {
  tracer_.record(handle.data(), 0, nullptr, handle.tag);
  tracer_.record(size != 0 ? handle.data() : nullptr, size, nullptr, handle.tag);
}

Result<Buffers::Handle> Buffers::open(size_t capacity, bool tagged) noexcept {
  if (capacity - 1 >= kMaxBlock) {
    return fail(Error::InvalidArgument, "a buffer cannot span %zu bytes; the range is 1 to %s",
                capacity, SizeText(kMaxBlock).c_str());
  }
  MILLPOND_TRY(heaps_.require_virtual_memory(tagged ? "growable buffers" : "shared buffers"));
  const Result<Heap*> heap = tagged ? heaps_.for_this_thread() : &heaps_.main();
  MILLPOND_TRY(heap.error());
  return mutex_.run([&](DeviceLock&) DEVICE_LOCKED -> Result<Handle> {
    MILLPOND_TRY((*heap)->sleep_state().require_awake());
    const Result<Region*> region = (*heap)->regions().open(capacity);
    MILLPOND_TRY(region.error());
    return Handle{*heap, *region, tagged ? current_tag() : nullptr};
  });
}

// `grow` runs under the mutex, once the limit has room.
Error Buffers::grow_by(const Handle& handle, size_t bytes, const std::function<Error()>& grow) {
  const auto attempt = [&]() -> Result<bool> {
    const Error error = mutex_.run([&](DeviceLock&) DEVICE_LOCKED {
      return bytes <= handle.heap->pages().room() ? grow() : Error::MemoryAllocationFailed;
    });
    MILLPOND_TRY(error == Error::MemoryAllocationFailed ? Error::Ok : error);
    return error == Error::Ok;
  };
  const Error error = ladder_.climb({.size = bytes, .buffer_of = handle.heap}, std::ref(attempt));
  if (error != Error::Ok) {
    tracer_.record_failure(error, bytes, nullptr, handle.tag);
  }
  return error;
}

Result<size_t> Buffers::resize_without_growth(const Handle& handle, size_t size, DeviceLock& lock) {
  Heap& heap = *handle.heap;
  Region& region = *handle.region;
  MILLPOND_TRY(heap.sleep_state().require_awake());
  if (const size_t missing = excess(round_up(size, kGranule), region.committed); missing != 0) {
    return missing;
  }
  if (size < region.size && heap.regions().has_pages_past(region, size)) {
    MILLPOND_TRY(heap.waits().wait_for_device("shrink a buffer", lock));
    MILLPOND_TRY(heap.sleep_state().require_awake());
    // A page that cannot be given back now goes at the next trim.
    report(heap.regions().shrink(region, size));
  } else {
    MILLPOND_TRY(heap.regions().grow(region, size));
  }
  return size_t{0};
}

Error Buffers::resize(const Handle& handle, size_t size) noexcept {
  const ProfilerRange profiled("resize a buffer");
  const Result<size_t> missing = mutex_.run(
      [&](DeviceLock& lock) DEVICE_LOCKED { return resize_without_growth(handle, size, lock); });
  MILLPOND_TRY(missing.error());
  const auto grow = [&]() DEVICE_LOCKED {
    Heap& heap = *handle.heap;
    MILLPOND_TRY(heap.sleep_state().require_awake());
    return *missing >= kLargeGrowth && *missing > heap.pages().headroom()
               ? Error::MemoryAllocationFailed
               : heap.regions().grow(*handle.region, size);
  };
  MILLPOND_TRY(*missing != 0 ? grow_by(handle, *missing, std::ref(grow)) : Error::Ok);
  record(handle, size);
  return Error::Ok;
}

Error Buffers::share(const Handle& handle, size_t size, int& descriptor, bool writable) noexcept {
  const auto map = [&]() DEVICE_LOCKED {
    return handle.heap->regions().share(*handle.region, size, descriptor, writable);
  };
  MILLPOND_TRY(grow_by(handle, handle.region->range.size(), std::ref(map)));
  record(handle, size);
  return Error::Ok;
}

Error Buffers::close(const Handle& handle) noexcept {
  record(handle, 0);
  if (fences_.health().load() == Health::kForked) {
    return Error::Ok;
  }
  Heap& heap = *handle.heap;
  MILLPOND_TRY(heap.frees().cover_caller());
  return mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED {
    const bool was_used = handle.region->committed != 0;
    heap.regions().close(*handle.region, heap.now());
    if (fences_.health().load() != Health::kGood || (was_used && fences_.knows_of_capture())) {
      return Error::Ok;
    }
    MILLPOND_TRY(was_used ? heap.waits().wait_for_device("free a buffer", lock) : Error::Ok);
    return heap.shrinker().release_closed_regions();
  });
}

}  // namespace millpond::pool
