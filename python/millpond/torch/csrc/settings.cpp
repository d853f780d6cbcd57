#include "settings.h"

#include <c10/cuda/CUDAAllocatorConfig.h>

#include <set>

namespace millpond::torch {
namespace {

using c10::CachingAllocator::AcceleratorAllocatorConfig;
using c10::cuda::CUDACachingAllocator::CUDAAllocatorConfig;

bool is_first_mention(const std::string& key) {
  static constinit Mutex mutex{LockRank::kLastMutex};
  static auto* const mentioned = new std::set<std::string>;
  const Locked guard(mutex);
  return mentioned->insert(key).second;
}

void warn_of_idle_settings(const std::string& settings) {
  const c10::CachingAllocator::ConfigTokenizer words(settings);
  bool is_in_list = false;
  for (size_t at = 0; at + 2 < words.size(); ++at) {
    const std::string& key = words[at];
    is_in_list = key == "[" || (is_in_list && key != "]");
    const bool is_honoured =
        key == "per_process_memory_fraction" || (key == "backend" && words[at + 2] == "native");
    if (!is_in_list && words[at + 1] == ":" && !is_honoured && is_first_mention(key)) {
      TORCH_WARN("PyTorch's allocator setting ", key, " has no effect on Millpond");
    }
  }
}

size_t share_of(c10::DeviceIndex device, double fraction) {
  const auto total = static_cast<double>(checked(device_info(cuda_device(device))).total_bytes);
  return static_cast<size_t>(fraction * total);
}

}  // namespace

void watch_settings() {
  warn_of_idle_settings(AcceleratorAllocatorConfig::last_allocator_settings());
  auto& hook = AcceleratorAllocatorConfig::getConfigParserHook();
  hook = [own = hook](const std::string& settings) {
    if (own) {
      own(settings);
    }
    warn_of_idle_settings(settings);
  };
}

// The pool's own limit, such as that of `run --limit`, stays if it is lower.
void apply_settings(c10::DeviceIndex device) {
  const double fraction = CUDAAllocatorConfig::per_process_memory_fraction();
  if (fraction < 1 &&
      share_of(device, fraction) <= checked(pool_stats(cuda_device(device))).limit_bytes) {
    set_limit(device, fraction);
  }
}

void set_limit(c10::DeviceIndex device, double fraction) {
  check(detail::limit_with_foreign_memory(device,
                                          fraction == 1 ? kNoLimit : share_of(device, fraction)));
}

}  // namespace millpond::torch
