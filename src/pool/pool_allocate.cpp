// The allocations that a lane could not serve by itself.

#include <array>
#include <cstdio>

#include "pool/device/device_pool.h"

namespace millpond::pool {
namespace {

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
  if (stats.graph_bytes >= report.requested_bytes) {
    advice = "destroy graphs, or let them share a GraphArena";
  } else if (stats.pending_bytes >= report.requested_bytes) {
    advice = "pending memory cannot be reclaimed during a capture, so trim before one begins";
  } else if (stats.cached_bytes >= report.requested_bytes) {
    advice = "the cached memory lies between live blocks, so free some of those";
  } else if (limited && report.device_free_bytes >= report.requested_bytes) {
    advice = "free memory, or raise the limit";
  }
  return fail(Error::MemoryAllocationFailed,
              "out of memory on %s: requested %s (%zu bytes); live %s, cached %s, pending %s, kept "
              "for graphs %s, limit %s, free on the device %s; %s",
              name.data(), SizeText(report.requested_bytes).c_str(), report.requested_bytes,
              SizeText(stats.live_bytes).c_str(), SizeText(stats.cached_bytes).c_str(),
              SizeText(stats.pending_bytes).c_str(), SizeText(stats.graph_bytes).c_str(),
              limited ? SizeText(stats.limit_bytes).c_str() : "none",
              SizeText(report.device_free_bytes).c_str(), advice);
}

}  // namespace

Result<void*> DevicePool::take(size_t size, size_t alignment) noexcept {
  if (size_t rounded = size; is_ordinary(rounded, alignment) &&
                             !state_.quarantine_is_crowded.load(std::memory_order_relaxed)) {
    Lane& shared = state_.lanes.shared();
    const std::lock_guard guard(shared.lock);
    if (const Address address = try_allocate(shared, rounded); address != 0) {
      return to_pointer(address);
    }
  }
  return allocate_slowly(size, alignment, nullptr);
}

Result<LaneVisit> DevicePool::visit(StreamHandle stream, const StreamState& seen) {
  if (Lane* lane = state_.lanes.guess(seen.key)) {
    const std::lock_guard guard(lane->lock);
    if (lane->key == seen.key && lane->stream_id == seen.id) {
      return LaneVisit(*lane);
    }
  }
  const PoolLock lock(state_.mutex);
  if (state_.lanes.active().size() > lane_alarm_) {
    reclaimer_.collect(nullptr, Reclaimer::Effort::kLight);
    lane_alarm_ = 64 + state_.lanes.active().size() * 5 / 4;
  }
  return state_.lanes.visit(stream, seen);
}

Result<Address> DevicePool::serve(size_t size, size_t alignment, StreamHandle stream,
                                  const StreamState* named) {
  if (stream != nullptr) {
    return named != nullptr ? serve_framework(size, alignment, stream, *named)
                            : serve_stream(size, alignment, stream);
  }
  Request request{.size = size, .alignment = alignment, .lane = &state_.lanes.shared()};
  PoolLock lock(state_.mutex);
  if (state_.quarantine_is_crowded.exchange(false, std::memory_order_relaxed)) {
    reclaimer_.fence_device();
    reclaimer_.refresh();
  }
  return miss_path_.serve(request, lock);
}

Result<Address> DevicePool::serve_stream(size_t size, size_t alignment, StreamHandle stream) {
  Request request{.size = size, .alignment = alignment};
  StreamState seen;
  MILLPOND_TRY(state_.fences.inspect(stream, seen));
  if (seen.capture_invalidated) {
    return fail(Error::InvalidState, "the stream's capture has already failed; end it first");
  }
  if (seen.capturing) {
    PoolLock lock(state_.mutex);
    Result<CaptureSite> site = graphs_.enter(stream, seen.key);
    MILLPOND_TRY(site.error());
    request.site = std::move(*site);
    request.lane = request.site.lane;
    return miss_path_.serve(request, lock);
  }
  const Result<LaneVisit> lane = visit(stream, seen);
  MILLPOND_TRY(lane.error());
  request.lane = &**lane;
  request.stream = stream;
  PoolLock lock(state_.mutex);
  return miss_path_.serve(request, lock);
}

// Leaves the breakdown as the thread's last failure, whatever the handler does.
bool DevicePool::handler_wants_retry(size_t size, uint32_t retries, PoolLock& lock) {
  const OutOfMemoryReport report{state_.options.device, size, state_.pages.free_bytes(),
                                 measure_device(), retries};
  const OutOfMemoryHandler handler = in_handler ? nullptr : root_->handler_;
  void* context = root_->handler_context_;
  (void)out_of_memory(report, state_.options.pinned);
  if (handler == nullptr) {
    return false;
  }
  lock.unlock();
  in_handler = true;
  const bool retry = handler(report, context);
  in_handler = false;
  lock.lock();
  (void)out_of_memory(report, state_.options.pinned);
  return retry;
}

Result<void*> DevicePool::allocate_slowly(size_t size, size_t alignment, StreamHandle stream,
                                          const StreamState* named) noexcept {
  if (!std::has_single_bit(alignment) || alignment > kMaxAlignment) {
    return fail(Error::InvalidArgument, "alignment %zu is not a power of two up to 2 MiB",
                alignment);
  }
  if (current_tag() != nullptr && root_ == this && uses_virtual_memory()) {
    return allocate_tagged(size, alignment, stream, named);
  }
  bool others_were_trimmed = false;
  for (uint32_t retries = 0;;) {
    if (state_.health.load(std::memory_order_relaxed) != Health::kGood) {
      return state_.fences.halt_reason();
    }
    if (size == 0) {
      return nullptr;
    }
    Result<Address> block = Address{0};
    if (size <= kMaxBlock) {
      const bool exact = state_.options.debug != DebugMode::kOff || alignment > kCell;
      block = catch_host_exhaustion([&] {
        return serve(exact ? size : round_up(size, alignment), alignment, stream, named);
      });
    }
    if (block.ok() && *block != 0) {
      return to_pointer(*block);
    }
    if (state_.health.load(std::memory_order_relaxed) != Health::kGood) {
      return state_.fences.halt_reason();
    }
    MILLPOND_TRY(block.error());
    MILLPOND_TRY(locked([&](PoolLock& lock) {
      others_were_trimmed =
          !others_were_trimmed && size <= kMaxBlock && trim_others(this, size, lock);
      return others_were_trimmed || handler_wants_retry(size, retries++, lock)
                 ? Error::Ok
                 : Error::MemoryAllocationFailed;
    }));
  }
}

}  // namespace millpond::pool
