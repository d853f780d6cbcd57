#include "pool/heap/heap.h"

#include <algorithm>

#include "pool/heap/audit.h"

namespace millpond::pool {
namespace {

Growth::Style style_of(const Options& options) {
  return options.source == Source::kDevice ? Growth::Style::kMovable : Growth::Style::kExact;
}

// In addresses, as a multiple of the device's bytes.
size_t span_of(const Options& options, const Tag* tag, const VirtualPages* virtual_pages) {
  if (virtual_pages == nullptr || !options.virtual_memory || options.debug != DebugMode::kOff) {
    return 0;
  }
  return tag == nullptr ? 4 : 2;
}

}  // namespace

Heap::Heap(DevicePool& pool, const Options& options, const Tag* tag, DeviceMutex& mutex,
           Budget& budget, LiveGauge& device_gauge, Pages& pages, VirtualPages* virtual_pages,
           Fences& fences, HostBackup* backup)
    : AddressOwner(&pool, tag != nullptr ? tag->number : 0),
      mutex_(mutex),
      fences_(fences),
      budget_(budget),
      sleep_(tag),
      events_(fences),
      pages_(pages, virtual_pages, budget, options.source != Source::kForeign ? this : nullptr),
      home_(pages_, map_, span_of(options, tag, virtual_pages)),
      caches_(map_, home_.zones(), fences, events_, gauge_, device_gauge),
      windows_(pages_),
      regions_(pages_, gauge_, device_gauge),
      growth_(style_of(options), budget, gauge_, pages_, home_, windows_, caches_),
      debug_(options.debug, pages_, fences),
      arenas_(caches_, fences),
      tracked_(map_, caches_, windows_, debug_),
      waits_(fences, events_, caches_, tracked_),
      collector_(caches_, home_.zones(), arenas_, tracked_),
      shrinker_(fences, pages_, home_, windows_, regions_, caches_, debug_, arenas_, waits_,
                collector_),
      carver_(map_, pages_, home_, caches_, windows_, tracked_, collector_),
      placer_(sleep_, budget, pages_, home_, windows_, growth_, caches_, debug_, tracked_, carver_),
      throttle_(budget, gauge_, pages_, fences, events_, caches_, tracked_),
      trade_(pages_, home_.zones(), growth_, waits_, collector_, shrinker_),
      lenders_(caches_, tracked_, waits_, collector_, placer_),
      miss_path_(sleep_, gauge_, pages_, windows_, growth_, caches_, tracked_, waits_, collector_,
                 shrinker_, placer_, lenders_, throttle_, trade_),
      named_streams_(sleep_, map_, caches_, tracked_, placer_, miss_path_),
      free_path_(mutex, fences, map_, caches_, debug_, tracked_, arenas_, waits_, collector_),
      range_check_(mutex, sleep_, map_, home_, regions_, caches_, tracked_),
      sleeper_(tag != nullptr ? backup : nullptr, sleep_, turns_, budget, gauge_, pages_, regions_,
               caches_, tracked_, waits_, shrinker_),
      mover_(tag != nullptr ? backup : nullptr, sleep_, turns_, pages_, waits_, shrinker_),
      napper_(sleep_, map_, pages_, home_, windows_, caches_, tracked_),
      exports_(sleep_, map_, pages_, windows_, caches_, tracked_) {}

Result<Address> Heap::serve(Request& request) noexcept {
  return mutex_.run([&](DeviceLock& lock)
                        DEVICE_LOCKED { return miss_path_.serve(request, lock); });
}

Result<Address> Heap::serve(size_t size, size_t alignment) noexcept {
  return mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED {
    Request request{.size = size, .alignment = alignment, .cache = &caches_.idle()};
    free_path_.fence_early_if_wanted();
    return miss_path_.serve(request, lock);
  });
}

Result<Address> Heap::serve(size_t size, size_t alignment, StreamHandle stream) noexcept {
  StreamState seen;
  MILLPOND_TRY(fences_.inspect(stream, seen));
  if (seen.capture_invalidated) {
    return fail(Error::InvalidState, "the stream's capture has already failed; end it first");
  }
  if (seen.capturing) {
    return mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED -> Result<Address> {
      Result<ArenaSite> site = arenas_.enter(stream, seen.key);
      MILLPOND_TRY(site.error());
      Request request{.size = size, .alignment = alignment, .cache = site->cache, .site = *site};
      return miss_path_.serve(request, lock);
    });
  }
  const Result<CacheVisit> cache = visit_cache(stream, seen, mutex_, caches_, collector_);
  MILLPOND_TRY(cache.error());
  Request request{.size = size, .alignment = alignment, .cache = &**cache, .stream = stream};
  return serve(request);
}

Result<Address> Heap::serve(size_t size, size_t alignment, const FrameworkStream& stream) noexcept {
  // A framework, too, looks for a capture that it was not told of before it calls cudaMalloc.
  if (stream.capturing || *fences_.is_capturing(stream.handle)) {
    return serve(size, alignment, stream.handle);
  }
  const Result<Domain> domain = fences_.domain_of(stream.handle);
  MILLPOND_TRY(domain.error());
  if (*domain != nullptr) {
    return fail(
        Error::NotSupported,
        "the stream is of another device, or of a context from cuCtxCreate, where the pool "
        "cannot tell when a dropped array is idle; use one of the device's primary context");
  }
  const Result<CacheVisit> cache =
      visit_cache(stream.handle, state_of(stream), mutex_, caches_, collector_);
  MILLPOND_TRY(cache.error());
  // It has no stream, so that the host does any waiting: one name may stand for several streams.
  Request request{.size = size, .alignment = alignment, .cache = &**cache};
  return serve(request);
}

size_t Heap::live_bytes() const {
  return sleep_.is(SleepState::Phase::kAsleep)
             ? 0
             : excess(caches_.live_bytes() + regions_.live_bytes(),
                      pages_.on_host().bytes() + pages_.napping_live_bytes());
}

void Heap::list_held_addresses(std::vector<millpond::detail::Stretch>& all) const {
  std::vector<millpond::detail::Stretch> pages;
  std::vector<millpond::detail::Stretch> lent;
  for (const Range page : home_.pages()) {
    pages.push_back({page.start, page.end});
  }
  for (const auto& [start, block] : tracked_.live()) {
    if (block.window != nullptr || !block.guarded.empty()) {
      all.push_back({start, start + block.size});
      for (const Range part : block.parts) {
        lent.push_back({part.start, part.end});
      }
    }
  }
  const auto at_home = subtract(unite(std::move(pages)), unite(std::move(lent)));
  all.insert(all.end(), at_home.begin(), at_home.end());
}

bool Heap::is_too_coarse_for(size_t limit) const {
  const std::vector<Range> pages = growth_.moves_pages() ? home_.pages() : std::vector<Range>();
  return std::any_of(pages.begin(), pages.end(),
                     [&](Range page) { return page.size() > Growth::largest_page(limit); });
}

void Heap::refresh(DeviceLock& lock) noexcept {
  (void)catch_host_exhaustion([&]() DEVICE_LOCKED {
    collector_.refresh(StreamCaches::Scope::kAll);
    debug_.check(lock);
    return Error::Ok;
  });
}

PoolStats Heap::measure() const {
  PoolStats stats;
  stats.live_bytes = regions_.live_bytes();
  stats.pending_bytes = excess(pages_.reserved(PageTable::Use::kRegion), stats.live_bytes);
  for (const auto& each : caches_.all()) {
    StreamCache& cache = *each;
    const Locked guard(cache);
    stats.live_bytes += cache.live_bytes();
    stats.allocations += cache.allocations();
    if (cache.role() == StreamCache::Role::kArena) {
      stats.graph_bytes += cache.blocks().bytes();
    } else {
      stats.pending_bytes += cache.pending_bytes();
    }
  }
  size_t freed_napping = 0;
  for (const auto& [address, block] : tracked_.freed()) {
    freed_napping += napper_.napping_bytes(block);
    (block.is_kept_for_graphs() ? stats.graph_bytes : stats.pending_bytes) += block.size;
  }
  stats.peak_live_bytes = std::max(gauge_.peak_with_outside(), stats.live_bytes);
  if (sleep_.is(SleepState::Phase::kAsleep)) {
    stats.asleep_bytes = std::exchange(stats.live_bytes, 0) + std::exchange(stats.graph_bytes, 0);
    stats.pending_bytes = 0;
    stats.peak_live_bytes = sleeper_.peak_restarts_at_wake() ? 0 : stats.peak_live_bytes;
  }
  // A block that is freed during its nap is kept as if for a graph.
  stats.asleep_bytes += pages_.napping_live_bytes();
  stats.live_bytes = excess(stats.live_bytes, excess(pages_.napping_live_bytes(), freed_napping));
  stats.graph_bytes = excess(stats.graph_bytes, freed_napping);
  stats.host_bytes = pages_.on_host().bytes();
  stats.peak_host_bytes = pages_.on_host().peak();
  stats.host_limit_bytes = budget_.host().limit();
  stats.reserved_bytes = pages_.reserved().bytes();
  stats.peak_reserved_bytes = pages_.reserved().peak();
  stats.cached_bytes = excess(stats.reserved_bytes + stats.host_bytes,
                              stats.live_bytes + stats.pending_bytes + stats.graph_bytes);
  stats.limit_bytes = budget_.limit();
  stats.memory_calls = pages_.calls();
  stats.fence_calls = events_.calls();
  return stats;
}

void Heap::reset_peaks() {
  gauge_.reset_peak();
  pages_.reset_peak();
  sleeper_.note_peak_reset();
}

Error Heap::validate() const { return audit(map_, pages_, home_, caches_, debug_, tracked_); }

void Heap::report_leaks() const {
  if (debug_.is_on()) {
    pool::report_leaks(caches_, tracked_);
  }
}

void Heap::lock_for_fork() {
  for (const auto& cache : caches_.all()) {
    cache->lock_for_fork();
  }
}

void Heap::unlock_after_fork() {
  for (const auto& cache : caches_.all()) {
    cache->unlock_after_fork();
  }
}

}  // namespace millpond::pool
