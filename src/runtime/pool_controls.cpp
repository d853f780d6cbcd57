#include <millpond/pool.h>

#include "runtime/built_in.h"
#include "runtime/introspection.h"

namespace millpond {
namespace {

template <typename Call>
auto with_pool(Device device, Call call) -> decltype(call(std::declval<pool::Pool&>())) {
  const Result<pool::Pool*> pool = runtime::built_in_pool(device);
  MILLPOND_TRY(pool.error());
  return call(**pool);
}

}  // namespace

Result<PoolStats> pool_stats(Device device) noexcept {
  return with_pool(device, [](pool::Pool& pool) { return pool.stats(); });
}

Error reset_peak_stats(Device device) noexcept {
  return with_pool(device, [](pool::Pool& pool) { return pool.reset_peaks(); });
}

Error trim(Device device) noexcept {
  MILLPOND_TRY(with_pool(device, [](pool::Pool& pool) { return pool.trim(); }));
  return runtime::trim_pinned(device.type());
}

Error set_memory_limit(Device device, size_t limit_bytes) noexcept {
  return with_pool(device, [&](pool::Pool& pool) { return pool.set_limit(limit_bytes); });
}

Error set_out_of_memory_handler(Device device, OutOfMemoryHandler handler, void* context) noexcept {
  return with_pool(
      device, [&](pool::Pool& pool) { return pool.set_out_of_memory_handler(handler, context); });
}

Error validate_pool(Device device) noexcept {
  return with_pool(device, [](pool::Pool& pool) { return pool.validate(); });
}

}  // namespace millpond
