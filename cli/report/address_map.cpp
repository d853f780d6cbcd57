#include "cli/report/address_map.h"

#include <algorithm>
#include <map>

#include "core/sizes.h"

namespace millpond::cli {
namespace {

/// Shorter unused runs are the pool's rounding, which belongs in the picture.
constexpr size_t kShortestCut = 16 * kKiB;

// Both return where the highest block ends.

size_t close_up(std::vector<Block*> blocks) {
  std::sort(blocks.begin(), blocks.end(),
            [](const Block* a, const Block* b) { return a->offset < b->offset; });
  size_t cut = blocks.empty() ? 0 : blocks.front()->offset;
  size_t top = 0;
  for (Block* block : blocks) {
    if (const size_t unused = excess(block->offset - cut, top); unused >= kShortestCut) {
      cut += unused;
    }
    block->offset -= cut;
    top = std::max(top, block->offset + block->size);
  }
  return top;
}

size_t stack_from(size_t floor, const std::vector<Block*>& blocks) {
  std::map<size_t, const Block*> placed;
  size_t top = floor;
  for (Block* block : blocks) {
    block->offset = floor;
    for (auto next = placed.begin();
         next != placed.end() && next->first < block->offset + block->size;) {
      if (next->second->end <= block->begin) {
        next = placed.erase(next);
      } else {
        block->offset = next->first + next->second->size;
        ++next;
      }
    }
    placed.emplace(block->offset, block);
    top = std::max(top, block->offset + block->size);
  }
  return top;
}

}  // namespace

void fold_addresses(Picture& picture, size_t home_start, size_t home_end) {
  std::vector<Block*> at_home;
  std::vector<Block*> in_views;
  for (Block& block : picture.blocks) {
    if (block.size != 0) {
      (block.offset >= home_start && block.offset < home_end ? at_home : in_views)
          .push_back(&block);
    }
  }
  picture.views_offset = close_up(std::move(at_home));
  picture.height = stack_from(picture.views_offset, in_views);
}

}  // namespace millpond::cli
