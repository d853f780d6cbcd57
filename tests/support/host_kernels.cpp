#include "support/host_kernels.h"

#include <atomic>
#include <cstring>

#include "core/sizes.h"

namespace millpond::test::host_kernels {
namespace {

constexpr size_t kEndBytes = 8 * kKiB;
constexpr size_t kSampleBytes = 256;
constexpr size_t kSampleStride = 256 * kKiB;

std::atomic<size_t> failed_checks{0};

// Samples lie at aligned addresses, so that two ranges that overlap touch the same bytes.
template <typename Visit>
void for_each_sample(const void* start, size_t bytes, Visit visit) {
  if (bytes <= 2 * kEndBytes) {
    visit(0, bytes);
    return;
  }
  visit(0, kEndBytes);
  visit(bytes - kEndBytes, kEndBytes);
  const auto address = reinterpret_cast<uintptr_t>(start);
  for (size_t offset = round_up(address, kSampleStride) - address; offset + kSampleBytes <= bytes;
       offset += kSampleStride) {
    visit(offset, kSampleBytes);
  }
}

}  // namespace

void fill(void* start, size_t bytes, uint8_t value) {
  for_each_sample(start, bytes, [&](size_t offset, size_t count) {
    std::memset(static_cast<uint8_t*>(start) + offset, value, count);
  });
}

void check(const void* start, size_t bytes, uint8_t value) {
  for_each_sample(start, bytes, [&](size_t offset, size_t count) {
    const uint8_t* sample = static_cast<const uint8_t*>(start) + offset;
    if (*sample != value || std::memcmp(sample, sample + 1, count - 1) != 0) {
      failed_checks.fetch_add(1, std::memory_order_relaxed);
    }
  });
}

std::string take_faults() {
  const size_t count = failed_checks.exchange(0);
  return count == 0 ? "" : "wrong bytes in " + std::to_string(count) + " places\n";
}

}  // namespace millpond::test::host_kernels
