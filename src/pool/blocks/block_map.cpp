#include "pool/blocks/block_map.h"

#include <sys/mman.h>

#include <new>

#include "core/containers.h"

namespace millpond::pool {
namespace {

// Zeroed, and costing memory only where it is touched.
template <typename T>
T* map_zeroed(size_t count) {
  void* memory = mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) {
    throw std::bad_alloc();
  }
  return static_cast<T*>(memory);
}

}  // namespace

BlockMap::BlockMap() : root_(map_zeroed<std::atomic<Leaf*>>(kLeaves)) {}

BlockMap::~BlockMap() {
  for (Leaf* each : leaves_) {
    munmap(each, sizeof(Leaf));
  }
  munmap(root_, kLeaves * sizeof(*root_));
}

void BlockMap::cover(Range range) {
  if (range.end >> kLeafBits >= kLeaves) {
    throw std::bad_alloc();
  }
  for (size_t index = (range.start - kCell) >> kLeafBits; index <= range.end >> kLeafBits;
       ++index) {
    if (root_[index].load(std::memory_order_relaxed) == nullptr) {
      reserve_more(leaves_, 1);
      leaves_.push_back(map_zeroed<Leaf>(1));
      madvise(leaves_.back(), sizeof(Leaf::entries), MADV_HUGEPAGE);
      root_[index].store(leaves_.back(), std::memory_order_release);
    }
  }
}

}  // namespace millpond::pool
