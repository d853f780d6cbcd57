#include "pool/guards.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "core/failure.h"

namespace millpond::pool {
namespace {

constexpr size_t kGuardSize = 512;
constexpr uint8_t kGuardByte = 0xFD;
constexpr uint8_t kPoisonByte = 0xDD;
constexpr size_t kRetiredBytes = 256 * kMiB;
constexpr size_t kReadSize = 4 * kMiB;

Range before(const Guards::Block& block) {
  return {block.data.start - kGuardSize, block.data.start};
}
Range after(const Guards::Block& block) { return {block.data.end, block.data.end + kGuardSize}; }

}  // namespace

Guards::~Guards() { (void)flush(0); }

size_t Guards::guard_size() const {
  return state_.options.debug == DebugMode::kGuarded ? kGuardSize : 0;
}

size_t Guards::footprint(size_t size, size_t alignment) const {
  return size + 2 * guard_size() + excess(alignment, kMinAlignment);
}

Error Guards::allocate(size_t size, size_t alignment, std::list<Block>& block) {
  block.emplace_back();
  const size_t bytes = footprint(size, alignment);
  const Result<Address> start = state_.backing.allocate_plain(bytes);
  MILLPOND_TRY(start.error());
  const Address data = round_up(*start + guard_size(), alignment);
  const Block& made = block.front() = {{*start, *start + bytes}, {data, data + size}};
  if (guard_size() == 0) {
    return Error::Ok;
  }
  for (const Range guard : {before(made), after(made)}) {
    if (const Error error = state_.pages.fill(guard, kGuardByte); error != Error::Ok) {
      retired_bytes_ += bytes;
      retired_.splice(retired_.end(), block);
      return error;
    }
  }
  return Error::Ok;
}

void Guards::check(const Block& block, Range range, uint8_t pattern, const char* fault) {
  report(catch_host_exhaustion([&] {
    std::vector<uint8_t> bytes;
    for (Address start = range.start; start < range.end; start += bytes.size()) {
      bytes.resize(std::min(kReadSize, range.end - start));
      MILLPOND_TRY(state_.pages.read({start, start + bytes.size()}, bytes.data()));
      if (bytes[0] != pattern ||
          std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) != 0) {
        const auto changed =
            std::find_if(bytes.begin(), bytes.end(), [&](uint8_t byte) { return byte != pattern; });
        const auto offset = static_cast<ptrdiff_t>(start - block.data.start);
        return fail(Error::InvalidState,
                    "%s: the block of %zu bytes at %p was written at offset %td", fault,
                    block.data.size(), to_pointer(block.data.start),
                    offset + (changed - bytes.begin()));
      }
    }
    return Error::Ok;
  }));
}

void Guards::retire(std::list<Block>& block) {
  Block& retired = block.front();
  if (guard_size() != 0) {
    check(retired, before(retired), kGuardByte, "underrun");
    check(retired, after(retired), kGuardByte, "overrun");
    retired.poisoned = state_.pages.fill(retired.data, kPoisonByte) == Error::Ok;
  }
  const size_t keep = guard_size() != 0 ? std::max(kRetiredBytes, retired.allocation.size()) : 0;
  retired_bytes_ += retired.allocation.size();
  retired_.splice(retired_.end(), block);
  (void)flush(keep);
}

Error Guards::flush(size_t keep_bytes) {
  // Freeing a plain allocation waits for the whole device, which a capture forbids.
  while (retired_bytes_ > keep_bytes && !state_.fences.knows_of_capture()) {
    Block& oldest = retired_.front();
    if (std::exchange(oldest.poisoned, false)) {
      check(oldest, oldest.data, kPoisonByte, "write after it was freed");
    }
    MILLPOND_TRY(state_.backing.free_plain(oldest.allocation));
    retired_bytes_ -= oldest.allocation.size();
    retired_.pop_front();
  }
  return Error::Ok;
}

}  // namespace millpond::pool
