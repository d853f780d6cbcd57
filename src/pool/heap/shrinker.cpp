#include "pool/heap/shrinker.h"

#include <algorithm>

#include "core/profiler_range.h"

namespace millpond::pool {

Error Shrinker::gather_everything(DeviceLock& lock) {
  arenas_.release_unused();
  MILLPOND_TRY(waits_.wait_for_all_frees(lock));
  collector_.collect(nullptr, Collector::Effort::kThorough);
  return Error::Ok;
}

void Shrinker::mark_closed_regions() {
  StreamCache& streamless = caches_.streamless();
  const Locked guard(streamless);
  regions_.disuse_closed(streamless.epochs().completed());
}

void Shrinker::recall_idle_pages(DeviceLock& lock) {
  std::vector<Range> pages;
  {
    StreamCache& idle = caches_.idle();
    const Locked guard(idle);
    const FreeList& blocks = idle.blocks();
    blocks.for_each(0, [&](FreeList::Index index) DEVICE_LOCKED {
      std::ranges::copy(pages_.list(pages_.whole_pages_in(blocks[index]), true),
                        std::back_inserter(pages));
    });
  }
  (void)pages_.recall(pages, lock);
}

Error Shrinker::mark_idle_pages(DeviceLock& lock, size_t enough, Address from) {
  MILLPOND_TRY(debug_.flush(lock));
  // Freeing a plain allocation waits for the whole device, which a capture forbids.
  if (!home_.is_virtual() && fences_.knows_of_capture()) {
    return Error::Ok;
  }
  if (enough == SIZE_MAX) {
    recall_idle_pages(lock);
    windows_.retire_all();
  }
  StreamCache& idle = caches_.idle();
  const Locked guard(idle);
  const FreeList& blocks = idle.blocks();
  std::vector<std::pair<FreeList::Index, Range>> taken;
  blocks.for_each(0, [&](FreeList::Index index) DEVICE_LOCKED {
    if (Range pages = pages_.whole_pages_in(blocks[index]);
        !pages.empty() && pages.start >= from && enough != 0) {
      pages = pages_.pages_around({pages.end - std::min(enough, pages.size()), pages.end});
      // A page that is still lent cannot go, and stays of use here. The highest stretch is cut
      // first, so that the rest keeps the index.
      std::vector<Range> stretches = pages_.unlent_stretches_in(pages);
      std::reverse(stretches.begin(), stretches.end());
      for (const Range stretch : stretches) {
        enough = excess(enough, stretch.size());
        taken.emplace_back(index, stretch);
      }
    }
  });
  idle.reserve(taken.size());
  std::vector<Range> going;
  going.reserve(taken.size());
  for (const auto& [index, pages] : taken) {
    idle.cut(index, pages);
    home_.disuse(pages);
    going.push_back(pages);
  }
  std::sort(going.begin(), going.end(), [](Range a, Range b) { return a.start < b.start; });
  windows_.forget_pages(going);
  idle.forget_top();
  return Error::Ok;
}

Error Shrinker::release_unused(DeviceLock& lock) {
  const ProfilerRange profiled("give back pages");
  MILLPOND_TRY(regions_.release_unused());
  MILLPOND_TRY(windows_.destroy_retired(&lock));
  const Error error = home_.release_unused(fences_, lock);
  caches_.note_heap_size(pages_.reserved(PageTable::Use::kBlocks));
  return error;
}

Error Shrinker::release_idle_pages(DeviceLock& lock, size_t enough, Address from) {
  MILLPOND_TRY(mark_idle_pages(lock, enough, from));
  return release_unused(lock);
}

Error Shrinker::release_closed_regions() {
  mark_closed_regions();
  return regions_.release_unused();
}

Error Shrinker::mark_all_unused(DeviceLock& lock) {
  MILLPOND_TRY(fences_.require_health());
  MILLPOND_TRY(gather_everything(lock));
  windows_.forget_history();
  collector_.forget_shares();
  mark_closed_regions();
  return mark_idle_pages(lock, SIZE_MAX, 0);
}

Error Shrinker::trim(DeviceLock& lock) {
  MILLPOND_TRY(mark_all_unused(lock));
  MILLPOND_TRY(release_unused(lock));
  // Another thread may have been at some of the pages.
  return pages_.wait_for_asides(lock) ? release_unused(lock) : Error::Ok;
}

}  // namespace millpond::pool
