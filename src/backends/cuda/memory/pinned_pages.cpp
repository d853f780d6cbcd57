#include "backends/cuda/memory/pinned_pages.h"

#include <sys/mman.h>

#include <algorithm>

#include "backends/cuda/scopes.h"
#include "copy/workers.h"

namespace millpond::cuda {
namespace {

/// MADV_COLLAPSE, of Linux 6.1. Most systems give shared memory huge pages in no other way.
constexpr int kCollapse = 25;
/// Each such call waits for every core, which is slow on a busy host. So a small segment makes
/// none, and a large one makes few.
constexpr size_t kLeastCollapsed = 64 * kMiB;
size_t collapsed_piece(size_t size) { return std::min(round_up(size / 16, kGranule), 32 * kMiB); }

/// Most of the cost of pinning is the kernel zeroing pages, which the driver does on one thread.
class Touch final : public copy::Job {
 public:
  Touch(Address start, size_t size, bool collapses)
      : Job(size, collapses ? collapsed_piece(size) : kGranule, 4 * kMiB),
        start_(start),
        collapses_(collapses) {}

 private:
  void touch(size_t offset, size_t size, size_t step) const {
    for (size_t at = offset; at < offset + size; at += step) {
      *static_cast<volatile char*>(to_pointer(start_ + at)) = 0;
    }
  }

  void do_piece(size_t offset, size_t size) noexcept override {
    if (collapses_) {
      touch(offset, size, kGranule);
      madvise(to_pointer(start_ + offset), size, kCollapse);
    }
    touch(offset, size, 4 * kKiB);
  }

  Address start_;
  bool collapses_;
};

}  // namespace

constinit std::atomic<PinnedPages::InChild> pool_in_child{PinnedPages::InChild::kCopy};

Result<Address> PinnedPages::allocate_segment(size_t size) {
  if (size > free_bytes()) {
    return fail(Error::MemoryAllocationFailed, "the host has less than %s free to pin",
                SizeText(size).c_str());
  }
  const Result<Address> start = HostPages::allocate_segment(size);
  MILLPOND_TRY(start.error());
  void* data = to_pointer(*start);
  const InChild in_child = in_child_;
  const bool is_shared = in_child == InChild::kSameMemory;
  Error error = Error::Ok;
  if (in_child == InChild::kZeros) {
    madvise(data, size, MADV_WIPEONFORK);
  } else if (is_shared && mmap(data, size, PROT_READ | PROT_WRITE,
                               MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != data) {
    error = fail_in_system("mapping memory to pin");
  }
  if (error == Error::Ok) {
    madvise(data, size, MADV_HUGEPAGE);
    Touch(*start, size, is_shared && size >= kLeastCollapsed).run();
    error = call_safely(context_, "cuMemHostRegister", [&](const Driver& cu) {
      return cu.mem_host_register(data, size,
                                  CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    });
  }
  if (error != Error::Ok) {
    (void)HostPages::free_segment({*start, *start + size});
    return error;
  }
  return start;
}

Error PinnedPages::free_segment(Range segment) {
  MILLPOND_TRY(call_safely(context_, "cuMemHostUnregister", [&](const Driver& cu) {
    return cu.mem_host_unregister(to_pointer(segment.start));
  }));
  return HostPages::free_segment(segment);
}

}  // namespace millpond::cuda
