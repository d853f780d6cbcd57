#include "pool/address_directory.h"

#include <memory>
#include <new>

namespace millpond::pool {

constinit AddressDirectory address_directory;

// Each slot of `node` spans 2^shift bytes.
void AddressDirectory::fill(std::span<Slot> node, unsigned shift, Range range, uintptr_t value) {
  const size_t span = size_t{1} << shift;
  for (Address start = round_down(range.start, span); start < range.end; start += span) {
    Slot& slot = node[(start >> shift) % node.size()];
    const Range part = range.overlap({start, start + span});
    uintptr_t there = slot.load(std::memory_order_acquire);
    if (!is_node(there) && part.size() == span) {
      slot.store(value, std::memory_order_release);
      continue;
    }
    // The owner of a neighbouring range may be making the same node.
    if (there == 0 && value != 0) {
      auto made = std::make_unique<Node>();
      if (slot.compare_exchange_strong(there, millpond::to_address(made.get()))) {
        there = millpond::to_address(made.release());
      }
    }
    if (is_node(there)) {
      fill(node_at(there), shift - kNodeBits, part, value);
    }
  }
}

void AddressDirectory::fill(Range range, uintptr_t value) {
  if (!range.empty()) {
    fill(root_, kRootShift, range, value);
  }
}

// The ragged ends go in by themselves, so that `remove` finds the rest in the same slots.
void AddressDirectory::add(Range range, AddressOwner& owner, AddressKind kind) {
  if (range.end >> kTopBits != 0) {
    throw std::bad_alloc();
  }
  const uintptr_t value =
      owner.number() << kNumberShift | to_address(&owner) | static_cast<uintptr_t>(kind);
  try {
    fill({round_up(range.start, kUnit), round_down(range.end, kUnit)}, value);
    for (const Address end : {range.start, range.end}) {
      fill({round_down(end, kUnit), round_up(end, kUnit)}, value);
    }
  } catch (const std::bad_alloc&) {
    remove(range);
    throw;
  }
}

void AddressDirectory::remove(Range range) noexcept {
  if (range.end >> kTopBits == 0) {
    fill({round_up(range.start, kUnit), round_down(range.end, kUnit)}, 0);
  }
}

}  // namespace millpond::pool
