#pragma once

// Stands in for NVE's header of this name: the calls of its allocator interface, and no more.

#include <cuda_runtime_api.h>

#include <cstddef>

namespace nve {

class Allocator {
 public:
  virtual ~Allocator() = default;

  virtual cudaError_t device_allocate(void** out, size_t bytes, int device = -1) noexcept = 0;
  virtual cudaError_t device_free(void* block, int device = -1) noexcept = 0;
  virtual cudaError_t device_allocate_async(void** out, size_t bytes, cudaStream_t stream,
                                            int device = -1) noexcept = 0;
  virtual cudaError_t device_free_async(void* block, cudaStream_t stream,
                                        int device = -1) noexcept = 0;
  virtual cudaError_t host_allocate(void** out, size_t bytes) noexcept = 0;
  virtual cudaError_t host_free(void* block) noexcept = 0;
};

}  // namespace nve
