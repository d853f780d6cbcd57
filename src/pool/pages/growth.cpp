#include "pool/pages/growth.h"

#include <algorithm>
#include <bit>

#include "core/profiler_range.h"

namespace millpond::pool {
namespace {

/// The driver's cost is per page, so large pages grow fast; but only whole pages can move.
constexpr size_t kMaxPage = 32 * kMiB;
constexpr size_t kPagesPerPool = 96;
constexpr size_t kPagesPerLimit = 1024;

// As divisors of peak live bytes: the heap grows freely to the first share over the peak. A
// workload that keeps moving pages earns that share again, up to the second, each time it has
// mapped kPeaksPerRaise times the peak. The steps are coarse, as growth makes the cached windows a
// worse fit.
constexpr size_t kFreeSlack = 64;
constexpr size_t kMostSlack = 8;
constexpr size_t kPeaksPerRaise = 64;
/// Within the most slack, a window that saves less than this share of the peak is not worth its
/// time.
constexpr size_t kLeastSaving = 192;

size_t as_page(size_t bytes) { return std::clamp(std::bit_floor(bytes), kGranule, kMaxPage); }

}  // namespace

size_t Growth::largest_page(size_t limit) { return as_page(limit / kPagesPerLimit); }

size_t Growth::page_size(size_t bytes, size_t request_size) const {
  const size_t page = as_page((reserved() + bytes) / kPagesPerPool);
  const size_t limit = budget_.limit();
  return limit == kNoLimit ? page : std::min({page, largest_page(limit), as_page(request_size)});
}

bool Growth::is_hopeless(size_t size) const {
  return caches_.live_bytes() + size > reserved() + std::min(budget_.room(), pages_.headroom());
}

size_t Growth::peak_with(size_t size) const {
  return std::max(gauge_.peak(), gauge_.live() + size);
}

size_t Growth::allowance(size_t size) const {
  const size_t peak = peak_with(size);
  const size_t raises = windows_.bytes_mapped() / kPeaksPerRaise / peak;
  const size_t slack = std::min(peak / kFreeSlack * (1 + raises), peak / kMostSlack);
  return excess(std::max(peak + slack, kMinPool), reserved());
}

bool Growth::is_worth_a_window(size_t saving, size_t size) const {
  const size_t peak = peak_with(size);
  return saving > (reserved() < peak + peak / kMostSlack ? peak / kLeastSaving : 0);
}

std::optional<Growth::Step> Growth::for_shape(const Holes& holes, std::span<const Range> gaps,
                                              const Shape& shape) const {
  if (!home_.is_virtual()) {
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

Error Growth::make_idle(Range added) {
  caches_.note_heap_size(reserved());
  StreamCache& idle = caches_.idle();
  const Locked guard(idle);
  try {
    idle.reserve(1);
  } catch (const std::bad_alloc&) {
    home_.disuse(added);
    throw;
  }
  idle.put(added);
  return Error::Ok;
}

Error Growth::grow(Step step, size_t room, size_t request_size, DeviceLock& lock) {
  const ProfilerRange profiled("grow");
  const size_t page = page_size(step.bytes, request_size);
  size_t bytes = step.bytes;
  if (style_ != Style::kExact) {
    const size_t least = style_ == Style::kMovable ? excess(kMinPool, reserved()) : 0;
    bytes = home_.is_virtual() ? round_up(bytes, page) : std::max(bytes, page);
    bytes = std::min(std::max(bytes, least), room);
  }
  if (bytes >= kLargeGrowth && bytes > pages_.headroom()) {
    return fail(Error::MemoryAllocationFailed, "the device is full");
  }
  if (!home_.is_virtual()) {
    // Or a small segment would hold one fewer of the few blocks that divide it.
    const bool needs_every_cell = bytes % kGranule == 0 && bytes < kMinPool;
    bytes += needs_every_cell && bytes < room ? segment_padding_ : 0;
    const Result<Range> segment = home_.add_segment(bytes, lock);
    MILLPOND_TRY(segment.error());
    segment_padding_ |= segment->size() != bytes ? kCell : 0;
    return make_idle(*segment);
  }
  const Range added{step.gap.start, step.gap.start + std::min(bytes, step.gap.size())};
  MILLPOND_TRY(home_.add_pages(added, style_ == Style::kFixed ? kLargestFixedPage : page));
  return make_idle(added);
}

}  // namespace millpond::pool
