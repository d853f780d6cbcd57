#include "model/failing_heap.h"

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

#include "fake_cuda/fake_cuda.h"

namespace {

thread_local uint64_t countdown = 0;

void* try_take(size_t size, std::align_val_t alignment = {}) noexcept {
  if (countdown != 0 && !fake_cuda::in_driver() && --countdown == 0) {
    return nullptr;
  }
  void* memory = nullptr;
  const size_t unit = std::max(static_cast<size_t>(alignment), alignof(std::max_align_t));
  return posix_memalign(&memory, unit, size) == 0 ? memory : nullptr;
}

void* take(size_t size, std::align_val_t alignment = {}) {
  void* memory = try_take(size, alignment);
  return memory != nullptr ? memory : throw std::bad_alloc();
}

}  // namespace

uint64_t millpond::model::fail_host_allocation(uint64_t nth) {
  return std::exchange(countdown, nth);
}

// A sanitizer has its own of each form, so all must be replaced for the pairs to match.
#define MILLPOND_REPLACE(NEW, DELETE)                                                        \
  void* operator NEW(size_t size) { return take(size); }                                     \
  void* operator NEW(size_t size, std::align_val_t unit) { return take(size, unit); }        \
  void* operator NEW(size_t size, const std::nothrow_t&) noexcept { return try_take(size); } \
  void* operator NEW(size_t size, std::align_val_t unit, const std::nothrow_t&) noexcept {   \
    return try_take(size, unit);                                                             \
  }                                                                                          \
  void operator DELETE(void* memory) noexcept { std::free(memory); }                         \
  void operator DELETE(void* memory, size_t) noexcept { std::free(memory); }                 \
  void operator DELETE(void* memory, std::align_val_t) noexcept { std::free(memory); }       \
  void operator DELETE(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }

MILLPOND_REPLACE(new, delete)
MILLPOND_REPLACE(new[], delete[])
