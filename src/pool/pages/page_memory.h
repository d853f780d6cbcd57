#pragma once

#include <atomic>

#include "core/failure.h"
#include "pool/units.h"

namespace millpond::pool {

/// The memory behind one page's home address. A call that fails part way leaves it saying how far
/// it got, so either call may follow. It is a value, so that a copy can be worked on with no lock.
class PageMemory {
 public:
  /// Mapped from a descriptor. Its mapping alone keeps it; there is no handle to release.
  static PageMemory shared() {
    PageMemory memory;
    memory.is_mapped_ = true;
    return memory;
  }

  /// It has none yet.
  static PageMemory to_be_made(bool on_host) {
    PageMemory memory;
    memory.is_on_host_ = on_host;
    return memory;
  }

  /// Where it is, or will next be made.
  [[nodiscard]] bool is_on_host() const { return is_on_host_; }
  [[nodiscard]] bool exists() const { return has_handle_ || is_mapped_; }
  [[nodiscard]] bool is_mapped() const { return is_mapped_; }
  [[nodiscard]] PageHandle handle() const { return handle_; }

  /// The page still needs a grant of access.
  Error attach(Range home, VirtualPages& source, std::atomic<uint64_t>& calls) {
    if (!has_handle_) {
      calls.fetch_add(1, std::memory_order_relaxed);
      const Result<PageHandle> handle =
          is_on_host_ ? source.create_on_host(home.size()) : source.create(home.size());
      MILLPOND_TRY(handle.error());
      handle_ = *handle;
      has_handle_ = true;
    }
    if (!is_mapped_) {
      calls.fetch_add(1, std::memory_order_relaxed);
      MILLPOND_TRY(source.map(home, handle_));
      is_mapped_ = true;
    }
    return Error::Ok;
  }

  Error unmap(Range home, VirtualPages& source, std::atomic<uint64_t>& calls) {
    if (is_mapped_) {
      calls.fetch_add(1, std::memory_order_relaxed);
      MILLPOND_TRY(source.unmap(home));
      is_mapped_ = false;
    }
    return Error::Ok;
  }

  Error detach(Range home, VirtualPages& source, std::atomic<uint64_t>& calls) {
    MILLPOND_TRY(unmap(home, source, calls));
    if (has_handle_) {
      calls.fetch_add(1, std::memory_order_relaxed);
      MILLPOND_TRY(source.release(handle_));
      has_handle_ = false;
    }
    return Error::Ok;
  }

 private:
  PageHandle handle_ = 0;
  bool has_handle_ = false;
  bool is_mapped_ = false;
  bool is_on_host_ = false;
};

}  // namespace millpond::pool
