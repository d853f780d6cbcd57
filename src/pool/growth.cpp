#include "pool/growth.h"

#include <algorithm>
#include <bit>

#include "core/failure.h"
#include "core/profiler_range.h"

namespace millpond::pool {
namespace {

/// The driver's cost is per page, so large pages grow fast; but only whole pages can move.
constexpr size_t kMaxPage = 32 * kMiB;
constexpr size_t kPagesPerPool = 96;
constexpr size_t kPagesPerLimit = 1024;

// As divisors of peak live bytes: the pool grows freely to the first share over the peak. A
// workload that keeps moving pages earns that share again, up to the second, each time it has
// mapped kPeaksPerRaise times the peak. The steps are coarse, as growth makes the cached views a
// worse fit.
constexpr size_t kFreeSlack = 64;
constexpr size_t kMostSlack = 8;
constexpr size_t kPeaksPerRaise = 64;
/// Within the most slack, a view that saves less than this share of the peak is not worth its time.
constexpr size_t kLeastSaving = 192;

size_t as_page(size_t bytes) { return std::clamp(std::bit_floor(bytes), kGranule, kMaxPage); }

}  // namespace

size_t Growth::largest_page(size_t limit) { return as_page(limit / kPagesPerLimit); }

size_t Growth::page_size(size_t bytes, size_t request_size) const {
  const size_t page = as_page((state_.backing.reserved() + bytes) / kPagesPerPool);
  const size_t limit = state_.commons.limit;
  return limit == kNoLimit ? page : std::min({page, largest_page(limit), as_page(request_size)});
}

size_t Growth::room() const { return round_down(state_.room(), kGranule); }

size_t Growth::peak_with(size_t size) const {
  return std::max(state_.gauge.peak(), state_.lanes.live_bytes() + size);
}

size_t Growth::allowance(size_t size) const {
  const size_t peak = peak_with(size);
  const size_t raises = state_.views.bytes_mapped() / kPeaksPerRaise / peak;
  const size_t slack = std::min(peak / kFreeSlack * (1 + raises), peak / kMostSlack);
  return excess(std::max(peak + slack, kMinPool), state_.backing.reserved());
}

bool Growth::is_worth_a_view(size_t saving, size_t size) const {
  const size_t peak = peak_with(size);
  return saving > (state_.backing.reserved() < peak + peak / kMostSlack ? peak / kLeastSaving : 0);
}

std::optional<Growth::Step> Growth::for_shape(const Holes& holes, std::span<const Range> gaps,
                                              const Shape& shape) const {
  if (state_.backing.virtual_pages() == nullptr) {
    const size_t size = shape.padded_size();
    return Step{{}, std::max(round_up(size, kGranule), size + segment_padding_)};
  }
  std::optional<Step> best;
  for (const Range gap : gaps) {
    Range free = gap;
    for (const Range hole : holes.after(gap.start - 1)) {
      if (hole.start > gap.end) {
        break;
      }
      free = {std::min(free.start, hole.start), std::max(free.end, hole.end)};
    }
    const Range place = shape.place_from(free.start);
    const size_t bytes = std::min(round_up(excess(place.end, gap.start), kGranule), gap.size());
    if (free.contains(place) && bytes != 0 && (!best || bytes < best->bytes)) {
      best = {gap, bytes};
    }
  }
  return best;
}

std::optional<Growth::Step> Growth::anywhere(std::span<const Range> gaps, size_t bytes) {
  const Range gap = *std::max_element(gaps.begin(), gaps.end(),
                                      [](Range a, Range b) { return a.size() < b.size(); });
  return gap.empty() ? std::nullopt
                     : std::optional(Step{gap, std::min(round_up(bytes, kGranule), gap.size())});
}

Error Growth::grow(Step step, size_t room, size_t request_size) {
  const ProfilerRange profiled("grow");
  Backing& backing = state_.backing;
  const size_t page = page_size(step.bytes, request_size);
  const bool plain = backing.virtual_pages() == nullptr;
  size_t bytes = plain ? std::max(step.bytes, page) : round_up(step.bytes, page);
  const bool tagged = state_.options.tag != nullptr;
  bytes = std::min(std::max(bytes, tagged ? 0 : excess(kMinPool, backing.reserved())), room);
  // Pinned memory is taken from every other program, and costs time by the byte.
  if (state_.options.pinned) {
    bytes = step.bytes;
  }
  if (bytes >= kLargeGrowth && bytes > state_.pages.headroom()) {
    return fail(Error::MemoryAllocationFailed, "the device is full");
  }

  Range added{step.gap.start, step.gap.start + std::min(bytes, step.gap.size())};
  if (plain) {
    const Result<Range> segment = backing.add_segment(bytes);
    MILLPOND_TRY(segment.error());
    added = *segment;
    segment_padding_ |= added.size() != bytes ? kCell : 0;
  } else {
    MILLPOND_TRY(backing.add_pages(added, tagged ? kLargestFixedPage : page));
  }
  state_.update_seal_threshold();

  Lane& shared = state_.lanes.shared();
  const std::lock_guard guard(shared.lock);
  const Error error = catch_host_exhaustion([&] {
    shared.heap.reserve();
    shared.put_idle(added);
    return Error::Ok;
  });
  if (error != Error::Ok) {
    backing.abandon(added);
  }
  return error;
}

}  // namespace millpond::pool
