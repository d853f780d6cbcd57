#include "backends/sparse_addresses.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstdio>

#include "core/address_limit.h"

namespace millpond::backends {
namespace {

/// The least distance from any mapping, as a multiple of the limit.
constexpr size_t kDistance = 8;

Range widest_gap() {
  Range widest;
  if (FILE* maps = std::fopen("/proc/self/maps", "re")) {
    // The kernel's own page, at the very top, is past any that can be mapped.
    Address last_end = 0;
    for (Range mapping; std::fscanf(maps, "%zx-%zx%*[^\n]", &mapping.start, &mapping.end) == 2 &&
                        mapping.end <= INTPTR_MAX;
         last_end = mapping.end) {
      if (excess(mapping.start, last_end) > widest.size()) {
        widest = {last_end, mapping.start};
      }
    }
    std::fclose(maps);
  }
  return widest;
}

// The middle quarter of the widest gap. A mapping at each end sends another copy of the library to
// the wider gaps beside it.
Range find_place() {
  const size_t limit = address_limit();
  const Range gap = limit != SIZE_MAX ? widest_gap() : Range{};
  const size_t margin = gap.size() / 8 * 3;
  const Range place{round_up(gap.start + margin, kGiB), round_down(gap.end - margin, kGiB)};
  constexpr size_t kMark = 64 * kKiB;
  const bool is_found = margin / kDistance > limit && !place.empty() &&
                        SparseAddresses::occupy({place.start - kMark, place.start}) &&
                        SparseAddresses::occupy({place.end, place.end + kMark});
  return is_found ? place : Range{};
}

}  // namespace

SparseAddresses::SparseAddresses() : all_(find_place()) {}

std::optional<Address> SparseAddresses::take(size_t size) {
  for (Address start = next_; size <= all_.end - start;) {
    if (next_.compare_exchange_weak(start, start + size)) {
      return start;
    }
  }
  return std::nullopt;
}

// With a hint and no MAP_FIXED, every kernel leaves other mappings alone.
bool SparseAddresses::occupy(Range range) {
  void* const wanted = to_pointer(range.start);
  void* const given =
      mmap(wanted, range.size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (given != wanted && given != MAP_FAILED) {
    munmap(given, range.size());
    errno = EEXIST;
  }
  return given == wanted;
}

}  // namespace millpond::backends
