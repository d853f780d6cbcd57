#include "pool/device/room_ladder.h"

#include <array>
#include <bit>
#include <cstdio>

namespace millpond::pool {
namespace {

/// As a divisor of the peak of live bytes. Giving up pages costs a heap its windows, so it
/// does so in steps of this share.
constexpr size_t kSlack = 32;

constexpr uint32_t kMostTrims = 8;

thread_local bool in_handler = false;

Error out_of_memory(const OutOfMemoryReport& report, bool pinned) {
  std::array<char, 32> name{};
  std::snprintf(name.data(), name.size(),
                pinned                   ? "pinned host memory"
                : report.device.is_cpu() ? "cpu"
                                         : "cuda:%d",
                report.device.index());
  const PoolStats& stats = report.stats;
  const bool limited = stats.limit_bytes != kNoLimit;
  const char* advice = "free memory, or ask for less";
  // A wake may have needed no more room when it began.
  const size_t wanted = report.requested_bytes != 0 ? report.requested_bytes : SIZE_MAX;
  if (stats.graph_bytes >= wanted) {
    advice = "destroy graphs, or let them share a GraphArena";
  } else if (stats.pending_bytes >= wanted) {
    advice = "pending memory cannot be reclaimed during a capture, so trim before one begins";
  } else if (stats.cached_bytes >= wanted) {
    advice = "the cached memory lies between live blocks, so free some of those";
  } else if (limited && report.device_free_bytes >= report.requested_bytes) {
    advice = "free memory, or raise the limit";
  }
  std::array<char, 96> host{};
  if (stats.host_bytes != 0 || stats.host_limit_bytes != kNoLimit) {
    std::snprintf(
        host.data(), host.size(), ", on the host %s, host limit %s",
        SizeText(stats.host_bytes).c_str(),
        stats.host_limit_bytes != kNoLimit ? SizeText(stats.host_limit_bytes).c_str() : "none");
  }
  return fail(Error::MemoryAllocationFailed,
              "out of memory on %s: requested %s (%zu bytes); live %s, cached %s, pending %s, kept "
              "for graphs %s, limit %s, free on the device %s%s; %s",
              name.data(), SizeText(report.requested_bytes).c_str(), report.requested_bytes,
              SizeText(stats.live_bytes).c_str(), SizeText(stats.cached_bytes).c_str(),
              SizeText(stats.pending_bytes).c_str(), SizeText(stats.graph_bytes).c_str(),
              limited ? SizeText(stats.limit_bytes).c_str() : "none",
              SizeText(report.device_free_bytes).c_str(), host.data(), advice);
}

}  // namespace

// A tag that needs its pages back again and again, as in each step of a training loop, keeps them.
bool RoomLadder::may_take_from(Heap& heap) {
  constexpr uint8_t kFreeLosses = 2;
  Losses& losses = losses_[heap.number()];
  if (heap.number() != 0 && heap.pages().reserved().bytes() > losses.left_with) {
    losses = {SIZE_MAX, static_cast<uint8_t>(losses.count + 1)};
  }
  return losses.count < kFreeLosses && heap.sleep_state().is_awake() && !heap.pages().pages_stay();
}

void RoomLadder::release_idle_for(const Need& need, DeviceLock& lock) {
  if (need.size > kMaxBlock ||
      (need.blocks_of != nullptr && need.size <= need.blocks_of->unused_bytes())) {
    return;
  }
  for (Heap* heap : heaps_.all()) {
    const size_t peak =
        std::max(heaps_.peak_live_bytes(), heaps_.estimate_live_bytes() + need.size);
    const size_t surplus = excess(budget_.taken() + need.size, peak);
    if (heap == need.blocks_of ||
        std::min(surplus, heap->unused_bytes()) <= std::max(peak / kSlack, kMinPool) ||
        !may_take_from(*heap)) {
      continue;
    }
    if (need.may_fence && need.may_fence()) {
      heap->waits().fence_device();
    }
    heap->collector().tidy();
    const size_t before = heap->pages().reserved().bytes();
    (void)heap->shrinker().release_idle_pages(lock, std::min(surplus, need.size + peak / kSlack));
    if (const size_t after = heap->pages().reserved().bytes(); after < before) {
      losses_[heap->number()].left_with = after;
    }
  }
}

bool RoomLadder::trim_others(const Need& need, bool is_first, DeviceLock& lock) {
  if (need.size > kMaxBlock) {
    return false;
  }
  const bool waited = heaps_.wait_for_sleepers(lock);
  const size_t before = budget_.reserved();
  if (heaps_.live_bytes() + need.size > std::min(budget_.limit(), before + pages_.headroom())) {
    return waited;
  }
  bool others_had_spare = false;
  for (Heap* heap : heaps_.all()) {
    if (heap == need.blocks_of || heap->pages().pages_stay()) {
      (void)heap->shrinker().release_closed_regions();
    } else {
      others_had_spare |= heap->unused_bytes() >= kGranule;
      (void)heap->shrinker().trim(lock);
    }
  }
  // Room may also have come since the last try, with no trim of ours.
  return is_first || waited || others_had_spare || budget_.reserved() < before;
}

Result<bool> RoomLadder::attempt_on_host(const Need& need,
                                         const std::function<Result<bool>()>& attempt) {
  const auto want_host = [&](bool is_wanted) {
    return *mutex_.run([&](DeviceLock&) DEVICE_LOCKED {
      const bool changes = !is_wanted || need.growing()->mover().overflow() != Overflow::Never;
      if (changes) {
        need.growing()->pages().want_growth_on_host(is_wanted);
      }
      return Result(changes);
    });
  };
  if (need.growing() == nullptr || need.growing()->tag() == nullptr || !want_host(true)) {
    return false;
  }
  const Result<bool> done = attempt();
  want_host(false);
  return done;
}

bool RoomLadder::move_others_out(const Need& need, DeviceLock& lock) {
  // Each move waits for the device, and a heap with nothing to spare keeps moving its own pages.
  constexpr size_t kMargin = 256;
  const auto movable = [&](Heap* heap) DEVICE_LOCKED {
    return heap != need.growing() && heap != need.returning ? heap->mover().movable_bytes() : 0;
  };
  size_t available = 0;
  for (Heap* heap : heaps_.all()) {
    available += movable(heap);
  }
  if (available == 0 || fences_.knows_of_capture()) {
    return false;
  }
  const size_t at_hand = std::min(budget_.room(), pages_.headroom()) +
                         (need.blocks_of != nullptr ? need.blocks_of->unused_bytes() : 0);
  if (need.size > at_hand + available) {
    return false;
  }
  const size_t wanted = excess(need.size, at_hand) + std::max(budget_.taken() / kMargin, kGranule);
  size_t moved = 0;
  for (Heap* heap : heaps_.all()) {
    if (moved < wanted && movable(heap) != 0) {
      moved += heap->mover().move_some_out(wanted - moved, lock);
    }
  }
  return moved != 0;
}

// Leaves the breakdown as the thread's last failure, whatever the handler does.
bool RoomLadder::handler_wants_retry(size_t size, uint32_t retries, DeviceLock& lock) {
  const OutOfMemoryReport report{options_.device, size, pages_.free_bytes(), heaps_.measure(),
                                 retries};
  const bool pinned = options_.source == Source::kPinned;
  (void)out_of_memory(report, pinned);
  if (handler_ == nullptr || in_handler) {
    return false;
  }
  in_handler = true;
  const bool retry = lock.without(
      [&, handler = handler_, context = handler_context_] { return handler(report, context); });
  in_handler = false;
  (void)out_of_memory(report, pinned);
  return retry;
}

Error RoomLadder::climb(const Need& need, const std::function<Result<bool>()>& attempt) noexcept {
  MILLPOND_TRY(fences_.require_health());
  if (need.blocks_of != &heaps_.main() || heaps_.has_tags()) {
    MILLPOND_TRY(mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED {
      release_idle_for(need, lock);
      return Error::Ok;
    }));
  }
  for (uint32_t retries = 0, trims = 0;;) {
    const Result<bool> done = attempt();
    if (*done) {
      return Error::Ok;
    }
    MILLPOND_TRY(fences_.require_health());
    MILLPOND_TRY(done.error());
    const Result<bool> has_trimmed = mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED {
      return Result(trims < kMostTrims && trim_others(need, trims == 0, lock));
    });
    MILLPOND_TRY(has_trimmed.ok() ? fences_.require_health() : has_trimmed.error());
    if (trims = *has_trimmed ? trims + 1 : 0; *has_trimmed) {
      continue;
    }
    if (const Result<bool> on_host = attempt_on_host(need, attempt); !on_host.ok() || *on_host) {
      return on_host.error();
    }
    MILLPOND_TRY(mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED {
      return move_others_out(need, lock) || handler_wants_retry(need.size, retries++, lock)
                 ? fences_.require_health()
                 : Error::MemoryAllocationFailed;
    }));
  }
}

Result<void*> RoomLadder::allocate(
    size_t size, size_t alignment, const std::function<bool()>& may_fence,
    const std::function<Result<Address>(Heap&, size_t)>& serve) noexcept {
  if (!std::has_single_bit(alignment) || alignment > kMaxAlignment) {
    return fail(Error::InvalidArgument, "alignment %zu is not a power of two up to 2 MiB",
                alignment);
  }
  MILLPOND_TRY(fences_.require_health());
  if (size == 0) {
    return nullptr;
  }
  const Result<Heap*> heap = heaps_.for_this_thread();
  MILLPOND_TRY(heap.error());
  const bool exact = options_.debug != DebugMode::kOff || alignment > kCell;
  Result<Address> block = Address{0};
  const auto attempt = [&]() -> Result<bool> {
    block = size <= kMaxBlock ? serve(**heap, exact ? size : round_up(size, alignment)) : block;
    MILLPOND_TRY(block.error());
    return *block != 0;
  };
  MILLPOND_TRY(climb({size, *heap, may_fence}, std::ref(attempt)));
  return to_pointer(*block);
}

}  // namespace millpond::pool
