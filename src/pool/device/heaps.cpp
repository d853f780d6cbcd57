#include "pool/device/heaps.h"

#include "core/containers.h"

namespace millpond::pool {

Heaps::Heaps(DevicePool& pool, const Options& options, DeviceMutex& mutex, Budget& budget,
             Pages& pages, VirtualPages* virtual_pages, Fences& fences, HostBackup* backup)
    : pool_(pool),
      options_(options),
      mutex_(mutex),
      budget_(budget),
      pages_(pages),
      virtual_pages_(virtual_pages),
      fences_(fences),
      backup_(backup),
      main_(pool, options, nullptr, mutex, budget, gauge_, pages, virtual_pages, fences, backup),
      list_{&main_} {
  main_.set_counted_for_device(false);
  for (std::atomic<Heap*>& heap : by_tag_) {
    heap.store(main_.is_virtual() ? nullptr : &main_, std::memory_order_relaxed);
  }
}

const char* Heaps::fallback_reason() const {
  if (options_.debug != DebugMode::kOff) {
    return "MILLPOND_DEBUG gives each block its own allocation";
  }
  if (!options_.virtual_memory) {
    return "MILLPOND_VIRTUAL_MEMORY turns virtual memory off";
  }
  if (virtual_pages_ == nullptr) {
    return "the driver has no usable virtual memory for this device";
  }
  return main_.is_virtual() ? "" : "an address reservation as large as the device was refused";
}

Error Heaps::require_virtual_memory(const char* feature) const {
  return main_.is_virtual()
             ? Error::Ok
             : fail(Error::NotSupported, "without virtual memory the pool does not support %s: %s",
                    feature, fallback_reason());
}

Result<Heap*> Heaps::of_tag(const Tag& tag) {
  MILLPOND_TRY(require_virtual_memory("tags"));
  if (Heap* known = find(tag.number)) {
    return known;
  }
  reserve_more(tagged_, 1);
  auto heap = std::make_unique<Heap>(pool_, options_, &tag, mutex_, budget_, gauge_, pages_,
                                     virtual_pages_, fences_, backup_);
  if (!heap->is_virtual()) {
    return fail(Error::MemoryAllocationFailed, "no addresses are left for the tag \"%s\"",
                name_of(&tag));
  }
  if (main_.pages().pages_stay()) {
    heap->pages().keep_in_place();
  }
  if (tagged_.empty()) {
    main_.set_counted_for_device(true);
    gauge_.note_earlier_peak(main_.gauge().peak_with_outside());
  }
  Heap* made = list_[count_++] = tagged_.emplace_back(std::move(heap)).get();
  has_tags_.store(true, std::memory_order_relaxed);
  by_tag_[tag.number].store(made, std::memory_order_release);
  return made;
}

Result<Heap*> Heaps::for_this_thread() noexcept {
  const Tag* tag = current_tag();
  if (Heap* known = tag != nullptr ? find(tag->number) : &main_) {
    return known;
  }
  return mutex_.run([&](DeviceLock&) DEVICE_LOCKED { return of_tag(*tag); });
}

bool Heaps::wait_for_sleepers(DeviceLock& lock) {
  bool waited = false;
  for (Heap* heap : all()) {
    waited |= heap->turns().wait(lock);
  }
  return waited;
}

size_t Heaps::live_bytes() const {
  size_t bytes = 0;
  for (const Heap* heap : all()) {
    bytes += heap->live_bytes();
  }
  return bytes;
}

size_t Heaps::estimate_live_bytes() const {
  return tagged_.empty() ? main_.gauge().live() + main_.region_bytes() : gauge_.live();
}

size_t Heaps::peak_live_bytes() const {
  return tagged_.empty() ? main_.gauge().peak_with_outside() : gauge_.peak();
}

PoolStats Heaps::measure() const {
  PoolStats total;
  for (const Heap* heap : all()) {
    const PoolStats part = heap->measure();
    for (const auto bytes :
         {&PoolStats::live_bytes, &PoolStats::reserved_bytes, &PoolStats::cached_bytes,
          &PoolStats::pending_bytes, &PoolStats::graph_bytes, &PoolStats::asleep_bytes,
          &PoolStats::host_bytes}) {
      total.*bytes += part.*bytes;
    }
    total.allocations += part.allocations;
    total.memory_calls += part.memory_calls;
    total.fence_calls += part.fence_calls;
  }
  total.peak_live_bytes = std::max(peak_live_bytes(), total.live_bytes);
  total.peak_reserved_bytes = budget_.peak();
  total.limit_bytes = budget_.limit();
  total.peak_host_bytes = budget_.host().peak();
  total.host_limit_bytes = budget_.host().limit();
  return total;
}

void Heaps::reset_peaks() {
  for (Heap* heap : all()) {
    heap->reset_peaks();
  }
  gauge_.reset_peak();
  budget_.reset_peak();
  budget_.host().reset_peak();
}

}  // namespace millpond::pool
