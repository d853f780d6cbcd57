// The CUDA runtime calls that PyTorch's own allocators need over the fake driver, beyond those that
// the tests of Millpond's have. They are weak, so that those may gain any of them.

#include <cuda.h>
#include <cuda_runtime_api.h>

#pragma GCC visibility push(default)

// The runtime's codes are the driver's, and the benchmark has made a context current.

[[gnu::weak]] cudaError_t cudaMalloc(void** devPtr, size_t size) {
  return static_cast<cudaError_t>(cuMemAlloc(reinterpret_cast<CUdeviceptr*>(devPtr), size));
}

[[gnu::weak]] cudaError_t cudaFree(void* devPtr) {
  return devPtr == nullptr
             ? cudaSuccess
             : static_cast<cudaError_t>(cuMemFree(reinterpret_cast<CUdeviceptr>(devPtr)));
}

[[gnu::weak]] cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return static_cast<cudaError_t>(cuStreamSynchronize(stream));
}

[[gnu::weak]] cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  *prop = {};
  return static_cast<cudaError_t>(cuDeviceTotalMem(&prop->totalGlobalMem, device));
}

#pragma GCC visibility pop
