#include "copy/fresh_memory.h"

#include <sys/mman.h>

#include "copy/workers.h"
#include "core/sizes.h"

namespace millpond::copy {
namespace {

constexpr size_t kHugePage = 2 * kMiB;
/// MADV_POPULATE_WRITE, which older headers lack.
constexpr int kPopulateForWriting = 23;

// Workers that met in one huge page during the copy would each clear one.
class FaultIn final : public Job {
 public:
  explicit FaultIn(Range pages) : Job(pages.size(), kHugePage, kHugePage), start_(pages.start) {}

 private:
  void do_piece(size_t offset, size_t /*size*/) noexcept override {
    madvise(to_pointer(start_ + offset), 1, kPopulateForWriting);
  }

  Address start_;
};

bool is_fresh(Address page) {
  unsigned char state = 0;
  return mincore(to_pointer(page), 1, &state) == 0 && (state & 1) == 0;
}

}  // namespace

void fault_in_if_fresh(Range range) noexcept {
  const Range pages{round_up(range.start, kHugePage), round_down(range.end, kHugePage)};
  if (range.size() >= 2 * kHugePage && is_fresh(pages.end - kHugePage) &&
      madvise(to_pointer(pages.start), pages.size(), MADV_HUGEPAGE) == 0) {
    FaultIn(pages).run();
  }
}

}  // namespace millpond::copy
