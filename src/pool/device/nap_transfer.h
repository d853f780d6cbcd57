#pragma once

#include <memory>
#include <vector>

#include "pool/pages/page_table.h"

namespace millpond::pool {

/// The pages of a nap, and the host memory that has their contents end to end.
struct NapContents {
  struct Page {
    PageTable* table = nullptr;
    Range home;
    size_t offset = 0;
  };

  void add(PageTable& table, Range home) { pages.push_back({&table, home, bytes()}); }
  [[nodiscard]] size_t bytes() const {
    return pages.empty() ? 0 : pages.back().offset + pages.back().home.size();
  }
  /// Of the pages that belong on the device, those that have memory or those that have none.
  [[nodiscard]] size_t device_bytes(bool have_memory) const DEVICE_LOCKED;

  std::vector<Page> pages;
  /// So many from the first have their contents on the host, and may have no memory.
  size_t saved = 0;
  std::vector<Address> chunks;
};

/// Moves the contents of naps to the host and back, in both directions at once. One thread at a
/// time prepares and runs it. Calls may throw std::bad_alloc, losing nothing.
///
/// Pinning is far slower than copying, so the host memory of a nap that has ended is kept for the
/// next. It is in chunks of one size, which suit a nap of any size.
class NapTransfer {
 public:
  explicit NapTransfer(HostBackup* backup) : backup_(backup) {}

  /// Gets the host memory for a nap, if that is not null.
  Error prepare(NapContents* leaving, DeviceLock& lock) DEVICE_LOCKED;
  /// Either may be null. After a failure `returning` is as it was, and `leaving` has got part way.
  Error run(NapContents* leaving, NapContents* returning, DeviceLock& lock) DEVICE_LOCKED;

  void take_back(NapContents& ended) DEVICE_LOCKED;
  void release_spares(DeviceLock& lock) DEVICE_LOCKED;

 private:
  static Error copy(const NapContents& contents, size_t page, bool to_host, CopyQueue& queue,
                    DeviceLock& lock) DEVICE_LOCKED;
  /// Queues the pages from `end` on, and moves that past them.
  Error start_batch(const NapContents& leaving, size_t& end, size_t mark,
                    DeviceLock& lock) DEVICE_LOCKED;
  Error finish_batch(NapContents& leaving, size_t end, size_t mark, DeviceLock& lock) DEVICE_LOCKED;
  /// Goes on from `restored`, for about so many bytes.
  Error restore(const NapContents& returning, size_t& restored, size_t bytes,
                DeviceLock& lock) DEVICE_LOCKED;
  Error exchange(NapContents& leaving, const NapContents& returning, size_t& restored,
                 DeviceLock& lock) DEVICE_LOCKED;

  HostBackup* backup_;
  std::unique_ptr<CopyQueue> outgoing_;
  std::unique_ptr<CopyQueue> incoming_;
  /// It has room for every chunk.
  std::vector<Address> spares_ DEVICE_GUARDED;
  size_t chunk_count_ DEVICE_GUARDED = 0;
};

}  // namespace millpond::pool
