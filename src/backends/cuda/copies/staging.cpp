#include "backends/cuda/copies/staging.h"

#include <algorithm>
#include <cstdlib>

#include "backends/cuda/memory/pinned_pages.h"
#include "backends/cuda/scopes.h"
#include "core/lazy.h"

namespace millpond::cuda {
namespace {

constexpr size_t kDefaultStaging = 64 * kMiB;
constexpr size_t kMostRings = 4;
/// Trying to pin costs more than a small copy saves, so a failure is not tried again at once.
constexpr int kCopiesBetweenTries = 256;

struct Area {
  size_t ring_count = 0;
  std::array<size_t, kMostRings> ring_sizes{};
  std::atomic<int> copies_until_try{0};
  std::array<Ring, kMostRings> rings;
};

constinit Lazy<Area> area;

Result<std::unique_ptr<Area>> plan_area() {
  const char* text = std::getenv("MILLPOND_STAGING");  // NOLINT(concurrency-mt-unsafe)
  const std::optional<size_t> size =
      text == nullptr || *text == '\0' ? kDefaultStaging : parse_size(text);
  if (!size || (*size != 0 && *size < kGranule)) {
    return fail(Error::InvalidArgument,
                "MILLPOND_STAGING is \"%s\"; write a size of at least 2MiB, or 0 for none", text);
  }
  auto planned = std::make_unique<Area>();
  planned->ring_count = std::min(*size / kGranule, kMostRings);
  // A lone copy gets the first ring. One that fits in the workers' own caches can run at half
  // speed, as the device must then fetch each line from a core.
  size_t rest = *size;
  for (size_t index = planned->ring_count; index-- > 1;) {
    planned->ring_sizes[index] = std::max(round_down(*size / 6, kGranule), kGranule);
    rest -= planned->ring_sizes[index];
  }
  planned->ring_sizes[0] = round_down(rest, kGranule);
  return planned;
}

}  // namespace

size_t Ring::start_for(size_t bytes) const {
  const size_t start = round_up(head_, kMinAlignment);
  return start % kPieceSize + bytes <= kPieceSize ? start : round_up(head_, kPieceSize);
}

Error Ring::mark(size_t end, CUstream stream) {
  if (end_mark_ - first_mark_ == marks_.size()) {
    MILLPOND_TRY(wait());
  }
  Mark& next = marks_[end_mark_ % marks_.size()];
  if (next.event == nullptr) {
    MILLPOND_TRY(in_context(context_, [&] {
      return check(driver().event_create(&next.event, CU_EVENT_DISABLE_TIMING), "cuEventCreate");
    }));
  }
  MILLPOND_TRY(check(driver().event_record(next.event, stream), "cuEventRecord"));
  marked_by_ = is_idle() || marked_by_ == user_ ? std::optional(user_) : std::nullopt;
  next.end = head_ = end;
  ++end_mark_;
  return Error::Ok;
}

// The event goes to the next mark to be made, so that a long copy needs only a few.
void Ring::pass_mark() {
  Mark& passed = marks_[first_mark_++ % marks_.size()];
  tail_ = passed.end;
  for (size_t index = end_mark_; index < first_mark_ - 1 + marks_.size(); ++index) {
    if (CUevent& event = marks_[index % marks_.size()].event; event == nullptr) {
      std::swap(event, passed.event);
      break;
    }
  }
}

Error Ring::poll() {
  while (!is_idle()) {
    const CUresult result = driver().event_query(marks_[first_mark_ % marks_.size()].event);
    if (result != CUDA_SUCCESS) {
      return result == CUDA_ERROR_NOT_READY ? Error::Ok : check(result, "cuEventQuery");
    }
    pass_mark();
  }
  return Error::Ok;
}

Error Ring::wait() {
  MILLPOND_TRY(check(driver().event_synchronize(marks_[first_mark_ % marks_.size()].event),
                     "cuEventSynchronize"));
  pass_mark();
  return Error::Ok;
}

void Ring::recover(CUstream stream) {
  broken_ = driver().stream_synchronize(stream) != CUDA_SUCCESS;
}

bool Ring::suits(CUcontext context, uint64_t stream_id, size_t upload_bytes) const {
  const bool same_stream = marked_by_ == stream_id;
  const bool has_room = upload_bytes != 0 &&
                        start_for(upload_bytes) + upload_bytes <= tail_ + size() &&
                        end_mark_ - first_mark_ < marks_.size() / 2;
  return !broken_ && (is_idle() || (context_ == context && (same_stream || has_room)));
}

void Ring::adopt(CUcontext context, uint64_t stream_id) {
  user_ = stream_id;
  if (is_idle()) {
    head_ = tail_ = 0;
  }
  if (std::exchange(context_, context) != context) {
    for (Mark& each : marks_) {
      if (each.event != nullptr) {
        restore([&] { return driver().event_destroy(each.event); });
        each.event = nullptr;
      }
    }
  }
}

Result<Staging::Lease> Staging::lease(CUcontext context, CUstream stream,
                                      size_t upload_bytes) noexcept {
  const Result<Area*> found = area.get(plan_area);
  MILLPOND_TRY(found.error());
  Area& all = **found;
  unsigned long long stream_id = UINT64_MAX;
  CUcontext current = nullptr;
  MILLPOND_TRY(check(driver().ctx_get_current(&current), "cuCtxGetCurrent"));
  // A green context's null stream is one like any other.
  if (stream != CU_STREAM_LEGACY || current != context) {
    MILLPOND_TRY(check(driver().stream_get_id(stream, &stream_id), "cuStreamGetId"));
  }
  Lease unused;
  for (size_t index = 0; index < all.ring_count; ++index) {
    Lease ring = take(all.rings[index]);
    if (ring != nullptr && ring->size() == 0 && unused == nullptr) {
      unused = std::move(ring);
    } else if (ring != nullptr && ring->size() != 0 && ring->poll() == Error::Ok &&
               ring->suits(context, stream_id, upload_bytes)) {
      ring->adopt(context, stream_id);
      return ring;
    }
  }
  if (unused == nullptr || (all.copies_until_try.load() > 0 && all.copies_until_try-- > 0)) {
    return Lease();
  }
  const size_t size = all.ring_sizes[static_cast<size_t>(unused.get() - all.rings.data())];
  const Result<Address> start = PinnedPages(context).allocate_segment(size);
  if (!start.ok()) {
    all.copies_until_try = kCopiesBetweenTries;
    return Lease();
  }
  unused->memory_ = {*start, *start + size};
  unused->adopt(context, stream_id);
  return unused;
}

Error Staging::trim() noexcept {
  Area* all = area.peek();
  for (size_t index = 0; all != nullptr && index < all->ring_count; ++index) {
    all->copies_until_try = 0;
    const Lease ring = take(all->rings[index]);
    if (ring == nullptr || ring->size() == 0 || ring->broken_) {
      continue;
    }
    while (!ring->is_idle()) {
      MILLPOND_TRY(relaxed([&] { return ring->wait(); }));
    }
    MILLPOND_TRY(PinnedPages(ring->context_).free_segment(ring->memory_));
    ring->memory_ = {};
    ring->adopt(nullptr, 0);
  }
  return Error::Ok;
}

}  // namespace millpond::cuda
