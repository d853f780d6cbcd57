#include "copy/store_choice.h"

#include <chrono>

namespace millpond::copy {
namespace {

constexpr unsigned kUploadsPerTiming = 8;

constinit std::atomic<unsigned> large_uploads{0};
/// The least nanoseconds that a stretch has lately taken each way. Disturbances only add time.
constinit std::atomic<int64_t> past_cache_time{0};
constinit std::atomic<int64_t> cached_time{0};

void learn(std::atomic<int64_t>& known, int64_t time) {
  const int64_t before = known.load();
  if (time > 0) {
    known.store(before == 0 ? time : std::min(time, before + before / 8));
  }
}

}  // namespace

StoreChoice::StoreChoice(size_t upload_size) noexcept : large_(upload_size > kStretch) {
  if (upload_size > stretch_ends_.size() * kStretch) {
    const unsigned count = large_uploads++;
    timing_ = count < 2 || count % kUploadsPerTiming == 0;
  }
}

bool StoreChoice::past_cache(size_t offset) noexcept {
  const size_t stretch = offset / kStretch;
  if (timing_ && offset % kStretch == 0 && stretch >= 1 && stretch <= stretch_ends_.size()) {
    const int64_t now =
        std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
    stretch_ends_[stretch - 1] = now;
    if (const int64_t start = stretch % 2 == 0 ? stretch_ends_[stretch - 2].load() : 0;
        start != 0) {
      learn(stretch == 2 ? past_cache_time : cached_time, now - start);
    }
  }
  if (!large_ || (timing_ && stretch < stretch_ends_.size())) {
    return !large_ || stretch < 2;
  }
  // Until both have been timed this is false: with a full-size ring the cache is usually faster.
  return past_cache_time.load(std::memory_order_relaxed) * 9 <
         cached_time.load(std::memory_order_relaxed) * 8;
}

}  // namespace millpond::copy
