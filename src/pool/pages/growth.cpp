#include "pool/pages/growth.h"

#include <algorithm>
#include <bit>

#include "core/profiler_range.h"

namespace millpond::pool {
namespace {

// The driver's cost is per page, so large pages grow and move fast; but only whole pages can move.
constexpr size_t kLeastPage = 16 * kMiB;
constexpr size_t kMaxPage = 32 * kMiB;
/// For the first quarter of the device. What a page wastes decides only near the end whether a
/// program fits.
constexpr size_t kMaxEarlyPage = 64 * kMiB;
constexpr size_t kPagesPerPool = 128;
constexpr size_t kPagesPerLimit = 2048;

// As divisors of peak live bytes: the heap grows freely to the first share over the peak. A
// workload that keeps moving pages earns that share again, up to the second, each time it has
// mapped kPeaksPerRaise times the peak. The steps are coarse, as growth makes the cached windows a
// worse fit.
constexpr size_t kFreeSlack = 128;
constexpr size_t kMostSlack = 8;
constexpr size_t kPeaksPerRaise = 32;
/// A window that saves less than this share of the peak is not worth its time. Past the most slack,
/// one that saves a page is.
constexpr size_t kLeastSaving = 384;
/// Growth for a window takes this share more, or the next pass would need a little too, and then
/// new windows.
constexpr size_t kWindowMargin = 384;

size_t as_page(size_t bytes) { return std::clamp(std::bit_floor(bytes), kGranule, kMaxPage); }

constinit thread_local size_t expected_small_bytes = 0;

}  // namespace

void expect_small_blocks(size_t bytes) noexcept { expected_small_bytes = bytes; }

size_t Growth::largest_page(size_t limit) { return as_page(limit / kPagesPerLimit); }

size_t Growth::max_page(size_t bytes) const {
  return budget_.taken() + bytes <= pages_.total_bytes() / 4 ? kMaxEarlyPage : kMaxPage;
}

size_t Growth::small_zone_page() const {
  return style_ == Style::kMovable && !pages_.pages_stay()
             ? std::min({as_page(expected_small_bytes / kPagesPerPool), kLeastPage,
                         largest_page(budget_.limit())})
             : kGranule;
}

size_t Growth::page_size(Step step, size_t request_size) const {
  // A segment goes back only when all of it is free.
  if (!home_.is_virtual()) {
    return std::min(as_page((reserved() + step.bytes) / kPagesPerPool),
                    largest_page(budget_.limit()));
  }
  const size_t zone = home_.zones().of_address(step.gap.start);
  if (zone == 0) {
    return small_zone_page();
  }
  size_t page = std::clamp(round_down((reserved() + step.bytes) / kPagesPerPool, kGranule),
                           kLeastPage, max_page(step.bytes));
  if (zone < Zones::kBounds.size()) {
    page = std::clamp(Zones::kBounds[zone], kGranule, page);
  }
  const size_t limit = budget_.limit();
  return limit == kNoLimit ? page : std::min({page, largest_page(limit), as_page(request_size)});
}

bool Growth::is_hopeless(size_t size) const {
  return caches_.live_bytes() + size > reserved() + std::min(pages_.room(), pages_.headroom());
}

size_t Growth::peak_with(size_t size) const {
  return std::max(gauge_.peak(), gauge_.live() + size);
}

size_t Growth::allowance(size_t size) const {
  const size_t peak = peak_with(size);
  const size_t raises = windows_.bytes_mapped() / kPeaksPerRaise / peak;
  const size_t slack = std::min(peak / kFreeSlack * (1 + raises), peak / kMostSlack);
  return excess(peak + std::max(slack, std::min(kMinPool, peak / 4)), reserved());
}

bool Growth::is_worth_a_window(size_t saving, size_t size) const {
  const size_t peak = peak_with(size);
  return saving > std::min(peak / kLeastSaving,
                           reserved() < peak + peak / kMostSlack ? SIZE_MAX : kLeastPage);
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
      best = {gap, bytes, place.end % kGranule != 0};
    }
  }
  return best;
}

std::optional<Growth::Step> Growth::for_window(std::optional<Step> step, size_t bytes) const {
  const Range gap = step && step->gap.size() >= bytes
                        ? step->gap
                        : std::ranges::max(home_.gaps(Zones::kCount - 1), {}, &Range::size);
  if (gap.empty()) {
    return std::nullopt;
  }
  return Step{
      .gap = gap, .bytes = std::min(round_up(bytes, kGranule), gap.size()), .is_for_window = true};
}

std::optional<Growth::Step> Growth::for_small_block(bool is_slab) const {
  // No other block can use pages that stay there.
  constexpr size_t kMostThatStay = 64 * kMiB;
  const std::vector<Range>& gaps = home_.gaps(0);
  if (gaps.empty() || gaps.front().empty() ||
      (pages_.pages_stay() &&
       (!is_slab || gaps.front().start - home_.zones().range(0).start >= kMostThatStay))) {
    return std::nullopt;
  }
  return Step{gaps.front(), kGranule};
}

size_t Growth::surplus() const {
  const size_t peak = peak_with(0);
  const size_t bytes = std::min(surplus_, excess(reserved(), peak + peak / kFreeSlack));
  return bytes >= std::max(peak / 32, 4 * kMinPool) ? bytes : 0;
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
  const size_t page = page_size(step, request_size);
  const size_t allowed = round_down(allowance(request_size), kGranule);
  const size_t zone = home_.zones().of_address(step.gap.start);
  const bool is_for_large_block = Zones::of_size(request_size) == Zones::kCount - 1;
  size_t bytes = step.bytes;
  if (style_ == Style::kMovable && !home_.is_virtual()) {
    bytes = std::min(std::max({bytes, page, excess(kMinPool, reserved())}), room);
  } else if (step.is_for_window) {
    bytes = std::min(bytes + round_down(reserved() / kWindowMargin, kGranule), room);
  } else if (style_ == Style::kMovable && !is_for_large_block &&
             round_up(bytes, page) <= (zone == 0 ? room : std::min(allowed, room))) {
    bytes = round_up(bytes, page);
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
  // A large block gets pages of its own, but for a last granule that it must share with the next.
  const Address shared = added.end - (is_for_large_block && step.shares_its_end ? kGranule : 0);
  // What is left over joins its last page, unless a limit needs fine ones.
  const size_t most = is_for_large_block && budget_.limit() == kNoLimit
                          ? std::min(2 * page, max_page(bytes))
                          : page;
  MILLPOND_TRY(home_.add_pages(added, [=](Address start) {
    return start < shared && shared - start <= most ? shared - start : page;
  }));
  surplus_ += zone == 0 ? excess(added.size(), std::max(allowed, credit_)) : 0;
  credit_ = excess(credit_, added.size());
  return make_idle(added);
}

}  // namespace millpond::pool
