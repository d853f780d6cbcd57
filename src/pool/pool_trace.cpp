// What the pool tells the recorder of traces.

#include "pool/device/device_pool.h"

namespace millpond::pool {

void DevicePool::record(const void* block, size_t size, StreamHandle stream,
                        TagName tag) const noexcept {
  const Options& options = state_.options;
  const auto source = options.pinned ? trace::kPinned
                      : options.device.is_cpu()
                          ? trace::kCpu
                          : static_cast<trace::Source>(options.device.index());
  if (block != nullptr) {
    trace::record({.address = block, .size = size, .stream = stream, .tag = tag, .source = source});
  }
}

}  // namespace millpond::pool
