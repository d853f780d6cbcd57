#include <millpond/detail/pinned_calls.h>

#include "backend/started_pools.h"
#include "backends/cuda/hooks/settings.h"
#include "backends/cuda/memory/pinned.h"
#include "backends/cuda/memory/pinned_pages.h"

namespace millpond::detail {
namespace {

pool::DevicePool* pinned_pool_if_started() {
  return backend::started_pools.find_pinned(DeviceType::CUDA);
}

}  // namespace

Result<bool> wants_pinned_memory() noexcept {
  const Result<const cuda::hooks::Settings*> settings = cuda::hooks::settings();
  MILLPOND_TRY(settings.error());
  return !(*settings)->passes(cuda::hooks::Kind::kPinned);
}

void share_pinned_with_children() noexcept {
  cuda::pool_in_child = cuda::PinnedPages::InChild::kSameMemory;
}

Result<void*> allocate_pinned_block(size_t nbytes, size_t alignment, int index) noexcept {
  const Result<pool::DevicePool*> pool = cuda::pinned_pool(index);
  MILLPOND_TRY(pool.error());
  return (*pool)->allocate(nbytes, alignment);
}

void free_idle_pinned_block(void* ptr) noexcept {
  if (pool::DevicePool* pool = pinned_pool_if_started()) {
    report(pool->deallocate(ptr, pool::AlreadyIdle{}));
  }
}

Error give_back_pinned(size_t nbytes) noexcept {
  pool::DevicePool* pool = pinned_pool_if_started();
  return pool != nullptr ? pool->give_back(nbytes, false).error() : Error::Ok;
}

Reserved reserved_pinned() noexcept {
  pool::DevicePool* pool = pinned_pool_if_started();
  return pool != nullptr ? *pool->reserved_with_foreign() : Reserved{};
}

void reset_pinned_peaks() noexcept {
  if (pool::DevicePool* pool = pinned_pool_if_started()) {
    (void)pool->reset_peaks();
  }
}

}  // namespace millpond::detail
