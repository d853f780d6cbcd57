#include "backends/cuda/memory/pinned_pages.h"

#include <sys/mman.h>

#include "backends/cuda/scopes.h"
#include "copy/workers.h"

namespace millpond::cuda {
namespace {

/// Most of the cost of pinning is the kernel zeroing pages, which the driver does on one thread.
class Touch final : public copy::Job {
 public:
  Touch(Address start, size_t size) : Job(size, kGranule, 4 * kMiB), start_(start) {}

 private:
  void do_piece(size_t offset, size_t size) noexcept override {
    for (size_t at = offset; at < offset + size; at += 4 * kKiB) {
      *static_cast<volatile char*>(to_pointer(start_ + at)) = 0;
    }
  }

  Address start_;
};

}  // namespace

Result<Address> PinnedPages::allocate_segment(size_t size) {
  if (size > free_bytes()) {
    return fail(Error::MemoryAllocationFailed, "the host has less than %s free to pin",
                SizeText(size).c_str());
  }
  const Result<Address> start = HostPages::allocate_segment(size);
  MILLPOND_TRY(start.error());
  madvise(to_pointer(*start), size, MADV_HUGEPAGE);
  Touch(*start, size).run();
  const Error error = call_safely(context_, "cuMemHostRegister", [&](const Driver& cu) {
    return cu.mem_host_register(to_pointer(*start), size,
                                CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
  });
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
