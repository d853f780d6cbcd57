#include "backends/pools.h"

#include <bit>

namespace millpond::backends {
namespace {

struct PinnedCacheLimit {
  std::atomic<size_t> bytes{2 * kGiB};
};
constinit std::array<PinnedCacheLimit, kNumDeviceTypes> pinned_cache_limits;

std::atomic<size_t>& pinned_cache_limit(DeviceType type) {
  return pinned_cache_limits[static_cast<uint8_t>(type)].bytes;
}

// The first of the type's started pools that passes `test`, or null.
template <typename Test>
pool::DevicePool* first_pool(DeviceType type, Test test) {
  for (uint64_t left = started_pools.indices(type); left != 0; left &= left - 1) {
    pool::DevicePool* pool = started_pools.find({type, std::countr_zero(left)});
    if (pool != nullptr && test(pool)) {
      return pool;
    }
  }
  return nullptr;
}

}  // namespace

Result<pool::DevicePool*> start_pool(Device device) noexcept {
  return with_backend(device.type(),
                      [&](backend::Backend& found) { return found.start_pool(device.index()); });
}

Result<pool::DevicePool*> start_pinned_pool(DeviceType type) noexcept {
  return with_backend(type, [](backend::Backend& found) { return found.start_pinned_pool(); });
}

Result<pool::DevicePool*> search_pools(Device device, const void* pointer) noexcept {
  const auto has_it = [&](pool::DevicePool* pool) {
    return !started_pools.has_several(device.type()) || pool->may_own(pointer);
  };
  pool::DevicePool* named = started_pools.find(device);
  if (named != nullptr && has_it(named)) {
    return named;
  }
  if (named == nullptr && device.index() != -1) {
    MILLPOND_TRY(with_backend(device.type(), [&](backend::Backend& found) {
      return found.resolve_index(device.index()).error();
    }));
  }
  pool::DevicePool* owner = first_pool(device.type(), has_it);
  return owner != nullptr ? owner : pool_of(device);
}

Error free_pinned(DeviceType type, void* pointer) noexcept {
  if (pointer == nullptr || is_forked(type)) {
    return Error::Ok;
  }
  const Result<pool::DevicePool*> pool = pinned_pool(type);
  MILLPOND_TRY(pool.error());
  MILLPOND_TRY((*pool)->deallocate(pointer));
  return (*pool)->shrink_cache(pinned_cache_limit(type).load());
}

Error limit_pinned_cache(DeviceType type, size_t limit) noexcept {
  const Result<pool::DevicePool*> pool = pinned_pool(type);
  MILLPOND_TRY(pool.error());
  pinned_cache_limit(type).store(limit);
  return (*pool)->shrink_cache(limit);
}

Result<RangeOwner> check_copy_range(pool::DevicePool& own, Range range, bool writes) noexcept {
  Result<RangeOwner> owner = RangeOwner::kNoPool;
  // True once there is an answer.
  const auto ask = [&](pool::DevicePool* pool, RangeOwner if_found) {
    const Result<bool> found = pool != nullptr ? pool->check_range(range, writes) : false;
    if (found.ok() && !*found) {
      return false;
    }
    owner = found.ok() ? Result<RangeOwner>(if_found) : found.error();
    return true;
  };
  const auto ask_other = [&](pool::DevicePool* pool, RangeOwner if_found) {
    return pool != &own && ask(pool, if_found);
  };
  const DeviceType type = own.device().type();
  if (!ask(&own, RangeOwner::kOwnDevice) &&
      !ask(started_pools.find_pinned(type), RangeOwner::kPinnedPool) &&
      !ask_other(started_pools.find(DeviceType::CPU), RangeOwner::kCpuPool)) {
    first_pool(type,
               [&](pool::DevicePool* pool) { return ask_other(pool, RangeOwner::kOtherDevice); });
  }
  return owner;
}

}  // namespace millpond::backends
