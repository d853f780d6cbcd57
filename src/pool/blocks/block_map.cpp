#include "pool/blocks/block_map.h"

#include <sys/mman.h>

#include <new>

namespace millpond::pool {

void BlockMap::cover(Range range) {
  if (range.end >> kLeafBits >= kLeaves) {
    throw std::bad_alloc();
  }
  for (size_t index = (range.start - kCell) >> kLeafBits; index <= range.end >> kLeafBits;
       ++index) {
    if (root_[index].load(std::memory_order_relaxed) == nullptr) {
      Leaf& leaf = leaves_.emplace_back()[0];
      madvise(&leaf, sizeof(Leaf::entries), MADV_HUGEPAGE);
      root_[index].store(&leaf, std::memory_order_release);
    }
  }
}

}  // namespace millpond::pool
