#include "backends/cuda/hooks/calls/pinned.h"

#include <millpond/detail/pinned_calls.h>

#include "backends/cuda/hooks/free_waits.h"
#include "backends/cuda/hooks/streams.h"
#include "backends/cuda/hooks/summary.h"
#include "backends/cuda/memory/pinned.h"
#include "backends/pools.h"
#include "core/lazy.h"

namespace millpond::cuda::hooks {
namespace {

constexpr unsigned kServedFlags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;

constinit Lazy<ServedPool> pinned_blocks;

// The driver's pinned memory has one address on the host and the device, and ends with its context.
Result<ServedPool*> pinned_for(const Gpu& gpu) {
  int shares_addresses = 0;
  driver().device_get_attribute(
      &shares_addresses, CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, gpu.index);
  if (shares_addresses == 0 ||
      (pinned_context() != nullptr && pinned_context() != gpu.device.context)) {
    return nullptr;
  }
  millpond::detail::share_pinned_with_children();
  const Result<pool::DevicePool*> pool = pinned_pool();
  MILLPOND_TRY(pool.error());
  const Result<ServedPool*> served =
      pinned_blocks.get([&] { return Result(std::make_unique<ServedPool>(**pool)); });
  MILLPOND_TRY(served.error());
  served_pinned = *served;
  return pinned_context() == gpu.device.context ? *served : nullptr;
}

template <typename Call>
CUresult allocate_pinned(void** start, size_t size, unsigned flags, Call original) {
  const auto pass = [&](Passed reason) {
    const CUresult result = original();
    if (result == CUDA_SUCCESS) {
      count_passed(reason);
    }
    return result;
  };
  if (start == nullptr || size == 0) {
    return original();
  }
  const Result<Gpu*> gpu = current_gpu();
  if (*gpu == nullptr) {
    return gpu.ok() ? pass(Passed::kOtherContext) : to_result(gpu.error());
  }
  if ((*gpu)->settings.passes(Kind::kPinned)) {
    return pass(Passed::kBySetting);
  }
  const Result<ServedPool*> served = (flags & ~kServedFlags) == 0 ? pinned_for(**gpu) : nullptr;
  if (*served == nullptr) {
    return served.ok() ? pass(Passed::kSpecialPinned) : to_result(served.error());
  }
  if (const Error error = require_no_barring_capture(**gpu); error != Error::Ok) {
    return to_result(error);
  }
  // Programs read files straight into such memory, which needs whole pages of the host's.
  const size_t alignment = size >= 4 * kKiB ? 4 * kKiB : kDriverAlignment;
  const Result<void*> block =
      (*served)->allocate(size, alignment, {.flags = flags | CU_MEMHOSTALLOC_DEVICEMAP});
  if (!block.ok()) {
    return pass(Passed::kPoolWasFull);
  }
  *start = *block;
  return CUDA_SUCCESS;
}

}  // namespace

CUresult allocate_host(Original<PFN_cuMemAllocHost_v3020> original, void** start, size_t size) {
  return allocate_pinned(start, size, 0, [&] { return original(start, size); });
}

CUresult allocate_host_with_flags(Original<PFN_cuMemHostAlloc_v2020> original, void** start,
                                  size_t size, unsigned flags) {
  return allocate_pinned(start, size, flags, [&] { return original(start, size, flags); });
}

CUresult free_host(Original<PFN_cuMemFreeHost_v2000> original, void* start) {
  const Found found = find_block(to_address(start));
  if (found.gpu != nullptr || !found.block || found.block->range.start != to_address(start)) {
    return is_pool_memory(to_address(start)) ? CUDA_ERROR_INVALID_VALUE : original(start);
  }
  const CUresult result = wait_and_free(found, to_address(start));
  report(backends::shrink_pinned_cache(DeviceType::CUDA));
  return result;
}

CUresult get_host_flags(Original<PFN_cuMemHostGetFlags_v2030> original, unsigned* flags,
                        void* pointer) {
  const Found found = find_block(to_address(pointer));
  if (!found.block || flags == nullptr) {
    return original(flags, pointer);
  }
  if (found.gpu != nullptr) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *flags = found.block->flags;
  return CUDA_SUCCESS;
}

// To the driver the pool's pinned memory is registered, for which it has another code.
CUresult register_host(Original<PFN_cuMemHostRegister_v6050> original, void* start, size_t size,
                       unsigned flags) {
  return find_block(to_address(start)).block ? CUDA_ERROR_INVALID_VALUE
                                             : original(start, size, flags);
}

CUresult unregister_host(Original<PFN_cuMemHostUnregister_v4000> original, void* start) {
  return is_pool_memory(to_address(start)) ? CUDA_ERROR_INVALID_VALUE : original(start);
}

}  // namespace millpond::cuda::hooks
