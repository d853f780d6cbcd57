#include <millpond/detail/usage_calls.h>

#include "runtime/built_in.h"

namespace millpond::detail {

Result<Reserved> reserved_on(int index) noexcept {
  return runtime::with_pool({DeviceType::CUDA, index},
                            [](pool::DevicePool& pool) { return pool.reserved_with_foreign(); });
}

Error limit_with_foreign_memory(int index, size_t limit) noexcept {
  return runtime::with_pool({DeviceType::CUDA, index},
                            [=](pool::DevicePool& pool) { return pool.set_limit(limit, true); });
}

Result<Stretches> held_addresses(int index) noexcept {
  return runtime::with_pool({DeviceType::CUDA, index},
                            [](pool::DevicePool& pool) { return pool.held_addresses(); });
}

}  // namespace millpond::detail
