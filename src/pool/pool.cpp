// The pool's start and end, bindings and arenas.

#include "pool/device/device_pool.h"

namespace millpond::pool {

namespace {

// Runs `body` where the lane's handle means the stream that was bound.
template <typename Body>
Error as_bound(Fences& fences, const Lane& lane, Body body) {
  CUctx_st* context = lane.bound_in.load(std::memory_order_relaxed);
  return context == nullptr || fences.health().load(std::memory_order_relaxed) != Health::kGood
             ? body()
             : fences.run_in(context, std::ref(body));
}

}  // namespace

DevicePool::DevicePool(const Options& options, Pages& pages, VirtualPages* virtual_pages,
                       Fences& fences, HostBackup* stash, DevicePool* root)
    : own_commons_{.limit = options.limit},
      state_(options, pages, virtual_pages, fences,
             root != nullptr ? root->own_commons_ : own_commons_),
      guards_(state_),
      graphs_(state_),
      ledger_(state_, guards_),
      reclaimer_(state_, guards_, graphs_, ledger_),
      placer_(state_, guards_, ledger_),
      miss_path_(state_, ledger_, reclaimer_, placer_),
      sleeper_(state_, stash),
      stash_(stash),
      root_(root != nullptr ? root : this) {
  if (options.debug != DebugMode::kOff) {
    fallback_reason_ = "MILLPOND_DEBUG gives each block its own allocation";
  } else if (!options.virtual_memory) {
    fallback_reason_ = "MILLPOND_VIRTUAL_MEMORY turns virtual memory off";
  } else if (virtual_pages == nullptr) {
    fallback_reason_ = "the driver has no usable virtual memory for this device";
  } else if (!uses_virtual_memory()) {
    fallback_reason_ = "an address reservation as large as the device was refused";
  }
}

DevicePool::~DevicePool() {
  for (DevicePool* pool = root_ == this ? next_.load() : nullptr; pool != nullptr;) {
    delete std::exchange(pool, pool->next_.load());
  }
}

Result<Lane*> DevicePool::bind(StreamHandle stream) noexcept {
  if (state_.health.load(std::memory_order_relaxed) != Health::kGood) {
    return state_.fences.halt_reason();
  }
  return catch_host_exhaustion([&]() -> Result<Lane*> {
    const Result<bool> recordable = state_.fences.is_safe_to_record_from_afar(stream);
    MILLPOND_TRY(recordable.error());
    StreamState seen;
    MILLPOND_TRY(state_.fences.inspect(stream, seen));
    if (seen.capturing) {
      return fail(Error::InvalidState, "a stream cannot be bound while it is capturing");
    }
    const Result<CUctx_st*> context = *recordable ? nullptr : state_.fences.context_for(stream);
    MILLPOND_TRY(context.error());
    const Result<LaneVisit> visited = visit(stream, seen);
    MILLPOND_TRY(visited.error());
    Lane& lane = **visited;
    const std::lock_guard guard(lane.lock);
    ++lane.bindings;
    lane.recordable = *recordable;
    lane.bound_in = *context;
    return &lane;
  });
}

void DevicePool::unbind(Lane& lane, bool had_announced) noexcept {
  if (state_.health.load(std::memory_order_relaxed) == Health::kForked) {
    return;
  }
  const std::lock_guard guard(lane.lock);
  if (had_announced) {
    --lane.announced_captures;
    state_.fences.announce_captures(-1);
  }
  if (--lane.bindings == 0 && state_.fences.streams_can_die()) {
    // The last chance to record on the stream; without it the lane waits for a device-wide fence.
    (void)as_bound(state_.fences, lane, [&] { return lane.timeline.seal(lane.stream); });
    lane.recordable = false;
  }
}

Result<void*> DevicePool::allocate_bound_slowly(size_t size, size_t alignment,
                                                Lane& lane) noexcept {
  void* block = nullptr;
  MILLPOND_TRY(as_bound(state_.fences, lane, [&] {
    const Result<void*> result = allocate_slowly(size, alignment, lane.stream);
    block = *result;
    return result.error();
  }));
  return block;
}

Error DevicePool::deallocate_bound_slowly(Address address, Lane& lane) noexcept {
  bool entered = false;
  const auto free = [&] {
    entered = true;
    return deallocate_slowly(address, lane.stream);
  };
  // The caller cannot act on a failed free, so a passing fault gets a second try.
  const Error error = as_bound(state_.fences, lane, free);
  return entered ? error : as_bound(state_.fences, lane, free);
}

void DevicePool::announce_capture(Lane& lane, bool begins) noexcept {
  (void)locked([&](PoolLock&) {
    const std::lock_guard guard(lane.lock);
    if (begins) {
      (void)as_bound(state_.fences, lane, [&] { return lane.timeline.seal(lane.stream); });
    }
    const int change = begins ? 1 : -1;
    lane.announced_captures = static_cast<uint16_t>(lane.announced_captures + change);
    state_.fences.announce_captures(change);
    return Error::Ok;
  });
}

Result<std::shared_ptr<Arena>> DevicePool::open_arena() noexcept {
  return locked([&](PoolLock&) {
    Result<std::shared_ptr<Arena>> arena = graphs_.make_arena();
    if (arena.ok()) {
      (*arena)->open = true;
    }
    return arena;
  });
}

Error DevicePool::attach(const std::shared_ptr<Arena>& arena, StreamHandle stream) noexcept {
  return locked([&](PoolLock&) {
    StreamState seen;
    MILLPOND_TRY(state_.fences.inspect(stream, seen));
    if (!seen.capturing || seen.capture_invalidated) {
      return fail(Error::InvalidState, "an arena attaches only to a stream that is capturing");
    }
    reclaimer_.collect(nullptr, Reclaimer::Effort::kLight);
    return graphs_.attach(arena, stream);
  });
}

void DevicePool::close_arena(Arena& arena) noexcept {
  (void)locked([&](PoolLock&) {
    arena.open = false;
    return Error::Ok;
  });
}

Error DevicePool::set_out_of_memory_handler(OutOfMemoryHandler handler, void* context) noexcept {
  return locked([&](PoolLock&) {
    handler_ = handler;
    handler_context_ = context;
    return Error::Ok;
  });
}

bool DevicePool::may_own(const void* pointer) noexcept {
  const Address address = to_address(pointer);
  return state_.labels.find(address).kind() != BlockEntry::kNone ||
         tagged_pool_at(address) != nullptr ||
         locked([&](PoolLock&) {
           return ledger_.live().contains(address) ? Error::Ok : Error::NotFound;
         }) == Error::Ok;
}

void DevicePool::report_leaks() noexcept {
  if (state_.options.debug == DebugMode::kOff) {
    return;
  }
  (void)locked([&](PoolLock&) {
    constexpr size_t kMostListed = 20;
    size_t listed = 0;
    for (const auto& [address, record] : ledger_.live()) {
      if (listed++ == kMostListed) {
        report(fail(Error::InvalidState, "leak: %zu blocks in all, of %s", ledger_.live().size(),
                    SizeText(state_.lanes.live_bytes()).c_str()));
        break;
      }
      report(fail(Error::InvalidState, "leak: the block of %zu bytes at %p was never freed",
                  record.size, to_pointer(address)));
    }
    return Error::Ok;
  });
}

void DevicePool::lock_all() noexcept {
  state_.mutex.lock();
  for (DevicePool* pool = this; pool != nullptr; pool = pool->next_.load()) {
    for (const auto& lane : pool->state_.lanes.all()) {
      lane->lock.lock();
    }
  }
}

void DevicePool::unlock_all() noexcept {
  for (DevicePool* pool = this; pool != nullptr; pool = pool->next_.load()) {
    for (const auto& lane : pool->state_.lanes.all()) {
      lane->lock.unlock();
    }
  }
  state_.mutex.unlock();
}

}  // namespace millpond::pool
