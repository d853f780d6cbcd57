// ONNX Runtime names no stream and frees while its kernels may still run, so these are the calls
// that are as safe as cudaMalloc and cudaFree.

#include "c_api/conversions.h"

using namespace millpond;

namespace {
constexpr millpond_device_t kCurrentGpu{MILLPOND_DEVICE_CUDA, -1};
}

void* millpond_gpu_external_alloc(size_t nbytes) noexcept {
  void* ptr = nullptr;
  report(static_cast<Error>(millpond_allocate(&ptr, nbytes, 0, kCurrentGpu)));
  return ptr;
}

void millpond_gpu_external_free(void* ptr) noexcept { millpond_deallocate(ptr, kCurrentGpu); }

void millpond_gpu_external_empty_cache() noexcept {
  report(static_cast<Error>(millpond_trim(kCurrentGpu)));
}
