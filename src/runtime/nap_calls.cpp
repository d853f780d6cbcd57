#include <millpond/detail/nap_calls.h>

#include "runtime/built_in.h"

namespace millpond::detail {

Result<Nap> begin_nap(int index, Span<const NapBlock> blocks) noexcept {
  return runtime::with_pool({DeviceType::CUDA, index},
                            [&](pool::DevicePool& pool) { return pool.naps().begin(blocks); });
}

Error exchange_naps(int index, NapId leaving, NapId returning) noexcept {
  return runtime::with_pool({DeviceType::CUDA, index}, [&](pool::DevicePool& pool) {
    return pool.naps().exchange(leaving, returning);
  });
}

}  // namespace millpond::detail
