#pragma once

#include <algorithm>
#include <memory>
#include <span>

#include "contender.h"

namespace millpond::bench {

/// The loops that are timed, compiled once for each allocator so that every call is direct.
template <typename Allocator>
class TimedLoops final : public Contender {
 public:
  template <typename... More>
  explicit TimedLoops(const Setting& setting, const More&... more) : allocator_(setting, more...) {}

  void replay(std::span<const formats::TraceEvent> events, std::span<Block> blocks) override {
    for (const formats::TraceEvent& event : events) {
      Block& block = blocks[event.slot];
      if (event.action == formats::Action::Allocate) {
        block = {allocator_.allocate(event.size, event.stream), event.size};
      } else {
        allocator_.deallocate(block, event.stream);
      }
    }
  }

  void replace(std::span<const Replacement> replacements, WorkingSet& set) override {
    const std::span blocks(set.blocks);
    const size_t stream = set.stream;
    size_t live = set.live_bytes;
    size_t peak = set.peak_live_bytes;
    for (const Replacement& next : replacements) {
      Block& block = blocks[next.slot];
      live = live - block.bytes + next.bytes;
      peak = std::max(peak, live);
      allocator_.deallocate(block, stream);
      block = {allocator_.allocate(next.bytes, stream), next.bytes};
    }
    set.live_bytes = live;
    set.peak_live_bytes = peak;
  }

  size_t peak_reserved_bytes() override { return allocator_.peak_reserved_bytes(); }

 private:
  Allocator allocator_;
};

template <typename Allocator>
std::unique_ptr<Contender> start(const Setting& setting) {
  return std::make_unique<TimedLoops<Allocator>>(setting);
}

}  // namespace millpond::bench
