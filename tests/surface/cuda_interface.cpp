// Every public declaration that needs the CUDA toolkit's headers.

#define LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE

#include <millpond/adapters/cccl.h>
#include <millpond/adapters/nve.h>
#include <millpond/adapters/thrust.h>
#include <millpond/cuda.h>

#include <concepts>
#include <stdexcept>

#include "pin.h"

using namespace millpond;

namespace {

// Their other calls are those that they override.
static_assert(std::is_base_of_v<DeviceAllocator, CudaAllocator>);
static_assert(std::is_base_of_v<nve::Allocator, NveAllocator> &&
              std::is_default_constructible_v<NveAllocator>);

static_assert(std::regular<CcclResource> && std::is_constructible_v<CcclResource, int>);
static_assert(std::regular<ThrustAllocator<>> &&
              std::is_same_v<ThrustAllocator<>, ThrustAllocator<char>> &&
              std::is_constructible_v<ThrustAllocator<>, cudaStream_t> &&
              std::is_convertible_v<ThrustAllocator<>, ThrustAllocator<int>>);

}  // namespace

int main() {
  pin<CudaAllocator&()>(&CudaAllocator::instance);
  pin<Result<void*>(size_t, DeviceIndex, cudaStream_t)>(&CudaAllocator::allocate_async);
  pin<void(void*, DeviceIndex, cudaStream_t)>(&CudaAllocator::deallocate_async);
  pin<Error(void*, const void*, size_t, cudaMemcpyKind, cudaStream_t)>(
      &CudaAllocator::memcpy_async);

  using ::cuda::stream_ref;
  using Own = std::runtime_error;
  pin<void*(stream_ref, size_t, size_t) const>(&BasicCcclResource<Own>::allocate);
  pin<void(stream_ref, void*, size_t, size_t) const noexcept>(&BasicCcclResource<Own>::deallocate);
  pin<void*(size_t, size_t) const>(&BasicCcclResource<Own>::allocate_sync);
  pin<void(void*, size_t, size_t) const noexcept>(&BasicCcclResource<Own>::deallocate_sync);
  pin<void*(size_t, size_t, stream_ref) const>(&BasicCcclResource<Own>::allocate_async);
  pin<void(void*, size_t, size_t, stream_ref) const noexcept>(
      &BasicCcclResource<Own>::deallocate_async);
  pin<void*(size_t, size_t) const>(&BasicCcclResource<Own>::allocate);
  pin<void(void*, size_t, size_t) const noexcept>(&BasicCcclResource<Own>::deallocate);
  pin<void(const CcclResource&, ::cuda::mr::device_accessible) noexcept>(&get_property);

  pin<thrust::device_ptr<int>(size_t) const>(&ThrustAllocator<int>::allocate);
  pin<void(thrust::device_ptr<int>, size_t) const noexcept>(&ThrustAllocator<int>::deallocate);
}
