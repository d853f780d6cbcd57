#include "cuda/copies.h"

#include "core/copy_checks.h"
#include "cuda/cuda_device.h"
#include "cuda/scopes.h"

namespace millpond::cuda {
namespace {

Result<bool> is_pageable(const void* pointer) {
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  unsigned type = 0;
  void* into = &type;
  MILLPOND_TRY(
      check(driver().pointer_get_attributes(1, &attribute, &into, pool::to_address(pointer)),
            "cuPointerGetAttributes"));
  return type == 0;
}

Error run(void* dst, const void* src, size_t size, DeviceIndex index, CUstream stream, bool wait) {
  const Result<CudaDevice*> device = cuda_device(index);
  MILLPOND_TRY(device.error());
  if (health().load(std::memory_order_relaxed) != pool::Health::kGood) {
    return halt_reason();
  }
  MILLPOND_TRY(check_copy(dst, src, size));
  if (size == 0) {
    return Error::Ok;
  }
  return in_context((*device)->context, [&] {
    // CUDA does not promise that a pageable buffer is done with when the call returns.
    for (const void* pointer : {static_cast<const void*>(dst), src}) {
      const Result<bool> pageable = wait ? false : is_pageable(pointer);
      MILLPOND_TRY(pageable.error());
      wait |= *pageable;
    }
    if (wait) {
      MILLPOND_TRY(require_no_capture(stream, "a blocking copy, or one of pageable memory,"));
    }
    return relaxed([&] {
      const Driver& cu = driver();
      MILLPOND_TRY(
          check(cu.memcpy_async(pool::to_address(dst), pool::to_address(src), size, stream),
                "cuMemcpyAsync"));
      return wait ? check(cu.stream_synchronize(stream), "cuStreamSynchronize") : Error::Ok;
    });
  });
}

}  // namespace

Error copy(void* dst, const void* src, size_t size, DeviceIndex index) noexcept {
  return run(dst, src, size, index, CU_STREAM_LEGACY, true);
}

Error copy_async(void* dst, const void* src, size_t size, DeviceIndex index,
                 CUstream stream) noexcept {
  return run(dst, src, size, index, stream, false);
}

}  // namespace millpond::cuda
