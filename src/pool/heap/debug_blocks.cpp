#include "pool/heap/debug_blocks.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

namespace millpond::pool {
namespace {

constexpr size_t kGuardSize = 512;
constexpr uint8_t kGuardByte = 0xFD;
constexpr uint8_t kPoisonByte = 0xDD;
constexpr size_t kRetiredBytes = 256 * kMiB;
constexpr size_t kReadSize = 4 * kMiB;

Range before(const DebugBlocks::Block& block) {
  return {block.data.start - kGuardSize, block.data.start};
}
Range after(const DebugBlocks::Block& block) {
  return {block.data.end, block.data.end + kGuardSize};
}

// The first address that does not hold the pattern, or 0.
Result<Address> find_change(Pages& source, Range range, uint8_t pattern) {
  std::vector<uint8_t> bytes;
  for (Address start = range.start; start < range.end; start += bytes.size()) {
    bytes.resize(std::min(kReadSize, range.end - start));
    MILLPOND_TRY(source.read({start, start + bytes.size()}, bytes.data()));
    if (bytes[0] != pattern || std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) != 0) {
      const auto changed =
          std::find_if(bytes.begin(), bytes.end(), [&](uint8_t byte) { return byte != pattern; });
      return start + static_cast<size_t>(changed - bytes.begin());
    }
  }
  return Address{0};
}

}  // namespace

size_t DebugBlocks::guard_size() const { return mode_ == DebugMode::kGuarded ? kGuardSize : 0; }

size_t DebugBlocks::footprint(size_t size, size_t alignment) const {
  return size + 2 * guard_size() + excess(alignment, kMinAlignment);
}

Error DebugBlocks::fill(Range range, uint8_t pattern, DeviceLock& lock) {
  return pages_.aside(lock, [&](Pages& source) {
    const Locked guard(turn_);
    return source.fill(range, pattern);
  });
}

void DebugBlocks::expect(const Block& block, Range range, uint8_t pattern, const char* fault,
                         DeviceLock& lock) {
  report(pages_.aside(lock, [&](Pages& source) {
    const Locked guard(turn_);
    const Result<Address> changed = find_change(source, range, pattern);
    return *changed == 0 ? changed.error()
                         : fail(Error::InvalidState,
                                "%s: the block of %zu bytes at %p was written at offset %td", fault,
                                block.data.size(), to_pointer(block.data.start),
                                static_cast<ptrdiff_t>(*changed - block.data.start));
  }));
}

Error DebugBlocks::allocate(size_t size, size_t alignment, std::list<Block>& block,
                            DeviceLock& lock) {
  block.emplace_back();
  const size_t bytes = footprint(size, alignment);
  const Result<Address> start = pages_.allocate_plain(bytes, AddressKind::kTracked, lock);
  MILLPOND_TRY(start.error());
  const Address data = round_up(*start + guard_size(), alignment);
  const Block& made = block.front() = {{*start, *start + bytes}, {data, data + size}};
  if (guard_size() == 0) {
    return Error::Ok;
  }
  for (const Range guard : {before(made), after(made)}) {
    if (const Error error = fill(guard, kGuardByte, lock); error != Error::Ok) {
      retired_bytes_ += bytes;
      checked_.splice(checked_.end(), block);
      return error;
    }
  }
  return Error::Ok;
}

void DebugBlocks::retire(std::list<Block>& block) {
  retired_bytes_ += block.front().allocation.size();
  unchecked_.splice(unchecked_.end(), block);
}

void DebugBlocks::check(DeviceLock& lock) {
  while (!unchecked_.empty()) {
    std::list<Block> taken;
    taken.splice(taken.end(), unchecked_, unchecked_.begin());
    Block& block = taken.front();
    size_t keep = 0;
    if (guard_size() != 0) {
      expect(block, before(block), kGuardByte, "underrun", lock);
      expect(block, after(block), kGuardByte, "overrun", lock);
      block.poisoned = fill(block.data, kPoisonByte, lock) == Error::Ok;
      keep = std::max(kRetiredBytes, block.allocation.size());
    }
    checked_.splice(checked_.end(), taken);
    (void)free_oldest(keep, lock);
  }
}

Error DebugBlocks::free_oldest(size_t keep_bytes, DeviceLock& lock) {
  while (retired_bytes_ > keep_bytes && !checked_.empty()) {
    std::list<Block> taken;
    taken.splice(taken.end(), checked_, checked_.begin());
    Block& block = taken.front();
    // Freeing a plain allocation waits for the whole device, which a capture forbids.
    if (block.poisoned && !fences_.knows_of_capture()) {
      block.poisoned = false;
      expect(block, block.data, kPoisonByte, "write after it was freed", lock);
    }
    const bool must_stay = fences_.knows_of_capture();
    const Error error =
        must_stay ? Error::Ok : pages_.free_plain(block.allocation, AddressKind::kTracked, lock);
    if (must_stay || error != Error::Ok) {
      checked_.splice(checked_.begin(), taken);
      return error;
    }
    retired_bytes_ -= block.allocation.size();
  }
  return Error::Ok;
}

Error DebugBlocks::flush(DeviceLock& lock) {
  check(lock);
  return free_oldest(0, lock);
}

}  // namespace millpond::pool
