#include <millpond/adapters/executorch.h>

#include "suites/pool_pairs.h"

namespace millpond::bench {
namespace {

Figures race(const Setting& setting, double seconds) {
  ExecuTorchAllocator adapter(*get_device_allocator(setting.device.type()));
  auto& host = opaque<executorch::runtime::DeviceAllocator>(adapter);
  const auto index = static_cast<executorch::runtime::etensor::DeviceIndex>(setting.device.index());
  return race_pairs(seconds, plain_pair(setting), [&host, index] {
    const auto block = host.allocate(kPairBytes, index, DeviceAllocator::kDefaultAlignment);
    if (!block.ok()) [[unlikely]] {
      throw std::runtime_error(last_error_message());
    }
    host.deallocate(*block, index);
  });
}

}  // namespace

extern "C" __attribute__((visibility("default"))) PairRace prepare_race() { return race; }

}  // namespace millpond::bench
