#include <millpond/pool.h>
#include <millpond/tags.h>
#include <millpond/trace.h>

#include "c_api/sized_struct.h"

using namespace millpond;
using namespace millpond::c_api;

static_assert(kNoLimit == MILLPOND_NO_LIMIT);
static_assert(sizeof(millpond_pool_stats_t) == sizeof(size_t) + sizeof(PoolStats),
              "a new figure belongs in the C struct as well");

namespace {

Error write_stats(millpond_pool_stats_t* stats, const Result<PoolStats>& found) {
  MILLPOND_TRY(found.error());
  return write_struct(stats, {.live_bytes = found->live_bytes,
                              .peak_live_bytes = found->peak_live_bytes,
                              .reserved_bytes = found->reserved_bytes,
                              .peak_reserved_bytes = found->peak_reserved_bytes,
                              .cached_bytes = found->cached_bytes,
                              .pending_bytes = found->pending_bytes,
                              .graph_bytes = found->graph_bytes,
                              .limit_bytes = found->limit_bytes,
                              .allocations = found->allocations,
                              .memory_calls = found->memory_calls,
                              .fence_calls = found->fence_calls,
                              .asleep_bytes = found->asleep_bytes,
                              .host_bytes = found->host_bytes,
                              .peak_host_bytes = found->peak_host_bytes,
                              .host_limit_bytes = found->host_limit_bytes});
}

}  // namespace

millpond_error_t millpond_pool_stats(millpond_device_t device,
                                     millpond_pool_stats_t* stats) noexcept {
  return with_device(device,
                     [&](Device checked) { return write_stats(stats, pool_stats(checked)); });
}

millpond_error_t millpond_pinned_stats(millpond_pool_stats_t* stats) noexcept {
  return to_c(write_stats(stats, pinned_stats()));
}

millpond_error_t millpond_reset_peak_stats(millpond_device_t device) noexcept {
  return with_device(device, reset_peak_stats);
}

millpond_error_t millpond_trim(millpond_device_t device) noexcept {
  return with_device(device, trim);
}

millpond_error_t millpond_set_memory_limit(millpond_device_t device, size_t limit_bytes) noexcept {
  return with_device(device,
                     [&](Device checked) { return set_memory_limit(checked, limit_bytes); });
}

millpond_error_t millpond_set_throttle(millpond_device_t device, bool on) noexcept {
  return with_device(device, [&](Device checked) { return set_throttle(checked, on); });
}

millpond_error_t millpond_set_pinned_cache_limit(size_t limit_bytes) noexcept {
  return to_c(set_pinned_cache_limit(limit_bytes));
}

millpond_error_t millpond_enable_peer_access(millpond_device_t device,
                                             millpond_device_t peer) noexcept {
  return with_device(device, [&](Device checked) {
    const Result<Device> other = from_c(peer);
    return other.ok() ? enable_peer_access(checked, *other) : other.error();
  });
}

millpond_error_t millpond_enable_rdma(millpond_device_t device) noexcept {
  return with_device(device, enable_rdma);
}

millpond_error_t millpond_start_trace(const char* path) noexcept { return to_c(start_trace(path)); }

millpond_error_t millpond_start_trace_with_stacks(const char* path) noexcept {
  return to_c(start_trace_with_stacks(path));
}

millpond_error_t millpond_stop_trace() noexcept { return to_c(stop_trace()); }

millpond_error_t millpond_set_current_tag(const char* tag) noexcept {
  return to_c(set_current_tag(tag));
}

const char* millpond_current_tag() noexcept { return current_tag(); }

millpond_error_t millpond_begin_tag_for_all_threads(const char* tag) noexcept {
  return to_c(begin_tag_for_all_threads(tag));
}

millpond_error_t millpond_end_tag_for_all_threads(const char* tag) noexcept {
  return to_c(end_tag_for_all_threads(tag));
}

millpond_error_t millpond_move_tag(millpond_device_t device, const char* tag,
                                   millpond_residence_t residence) noexcept {
  return with_device(device, [&](Device checked) {
    return residence == MILLPOND_RESIDENCE_DEVICE || residence == MILLPOND_RESIDENCE_HOST
               ? move_tag(checked, tag, static_cast<Residence>(residence))
               : fail(Error::InvalidArgument, "%d is no millpond_residence_t", residence);
  });
}

millpond_error_t millpond_set_tag_overflow(millpond_device_t device, const char* tag,
                                           millpond_overflow_t overflow) noexcept {
  return with_device(device, [&](Device checked) {
    return overflow >= MILLPOND_OVERFLOW_NEVER && overflow <= MILLPOND_OVERFLOW_ALL_MEMORY
               ? set_tag_overflow(checked, tag, static_cast<Overflow>(overflow))
               : fail(Error::InvalidArgument, "%d is no millpond_overflow_t", overflow);
  });
}

millpond_error_t millpond_set_host_limit(millpond_device_t device, size_t limit_bytes) noexcept {
  return with_device(device, [&](Device checked) { return set_host_limit(checked, limit_bytes); });
}

millpond_error_t millpond_sleep_tag(millpond_device_t device, const char* tag,
                                    millpond_contents_t contents) noexcept {
  return with_device(device, [&](Device checked) {
    if (contents != MILLPOND_CONTENTS_KEEP && contents != MILLPOND_CONTENTS_DROP) {
      return fail(Error::InvalidArgument, "%d is no millpond_contents_t", contents);
    }
    return sleep_tag(checked, tag,
                     contents == MILLPOND_CONTENTS_KEEP ? Contents::Keep : Contents::Drop);
  });
}

millpond_error_t millpond_wake_tag(millpond_device_t device, const char* tag) noexcept {
  return with_device(device, [&](Device checked) { return wake_tag(checked, tag); });
}

millpond_error_t millpond_tag_stats(millpond_device_t device, const char* tag,
                                    millpond_pool_stats_t* stats) noexcept {
  return with_device(device,
                     [&](Device checked) { return write_stats(stats, tag_stats(checked, tag)); });
}
