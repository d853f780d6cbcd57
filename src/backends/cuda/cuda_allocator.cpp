#include <millpond/cuda.h>

#include "backends/cuda/copies/batch.h"
#include "backends/cuda/copies/copies.h"
#include "backends/cuda/cuda_device.h"
#include "backends/cuda/memory/pinned.h"

namespace millpond {
namespace {

using cuda::CudaDevice;

// In a forked child the memory is the parent's, and static destructors must pass quietly.
bool has_nothing_to_free(const void* ptr) {
  return ptr == nullptr ||
         cuda::health().load(std::memory_order_relaxed) == backend::Health::kForked;
}

}  // namespace

CudaAllocator& CudaAllocator::instance() {
  static constinit union Holder {
    constexpr Holder() : allocator() {}
    ~Holder() {}  // NOLINT(modernize-use-equals-default): static objects may still free to it.
    CudaAllocator allocator;
  } holder;
  return holder.allocator;
}

DeviceType CudaAllocator::device_type() const { return DeviceType::CUDA; }

Result<void*> CudaAllocator::allocate(size_t nbytes, DeviceIndex index, size_t alignment) {
  const Result<CudaDevice*> device = cuda::cuda_device(index);
  MILLPOND_TRY(device.error());
  return (*device)->pool.allocate(nbytes, alignment);
}

void CudaAllocator::deallocate(void* ptr, DeviceIndex index) {
  if (!has_nothing_to_free(ptr)) {
    const Result<CudaDevice*> device = cuda::device_holding(ptr, index);
    report(device.ok() ? (*device)->pool.deallocate(ptr) : device.error());
  }
}

Result<void*> CudaAllocator::allocate_async(size_t nbytes, DeviceIndex index, Stream stream,
                                            size_t alignment) {
  const Result<CudaDevice*> device = cuda::cuda_device(index);
  MILLPOND_TRY(device.error());
  return (*device)->pool.allocate(nbytes, alignment, stream.handle());
}

void CudaAllocator::deallocate_async(void* ptr, DeviceIndex index, Stream stream) {
  if (!has_nothing_to_free(ptr)) {
    const Result<CudaDevice*> device = cuda::device_holding(ptr, index);
    report(device.ok() ? (*device)->pool.deallocate(ptr, stream.handle()) : device.error());
  }
}

Error CudaAllocator::declare_use(void* ptr, DeviceIndex index, Stream stream) {
  const Result<CudaDevice*> device = cuda::device_holding(ptr, index);
  MILLPOND_TRY(device.error());
  return (*device)->pool.declare_use(ptr, stream.handle());
}

Result<void*> CudaAllocator::allocate_host(size_t nbytes, size_t alignment) {
  const Result<pool::DevicePool*> pool = cuda::pinned_pool();
  MILLPOND_TRY(pool.error());
  return (*pool)->allocate(nbytes, alignment);
}

void CudaAllocator::deallocate_host(void* ptr) {
  if (!has_nothing_to_free(ptr)) {
    report(cuda::free_pinned(ptr));
  }
}

Error CudaAllocator::copy_host_to_device(void* dst, const void* src, size_t nbytes,
                                         DeviceIndex index) {
  return cuda::copy(dst, src, nbytes, index);
}

Error CudaAllocator::copy_device_to_host(void* dst, const void* src, size_t nbytes,
                                         DeviceIndex index) {
  return cuda::copy(dst, src, nbytes, index);
}

Error CudaAllocator::copy_device_to_device(void* dst, const void* src, size_t nbytes,
                                           DeviceIndex index) {
  return cuda::copy(dst, src, nbytes, index);
}

Error CudaAllocator::copy_host_to_device_async(void* dst, const void* src, size_t nbytes,
                                               DeviceIndex index, Stream stream) {
  return cuda::copy_async(dst, src, nbytes, index, stream.handle());
}

Error CudaAllocator::copy_device_to_host_async(void* dst, const void* src, size_t nbytes,
                                               DeviceIndex index, Stream stream) {
  return cuda::copy_async(dst, src, nbytes, index, stream.handle());
}

Error CudaAllocator::copy_device_to_device_async(void* dst, const void* src, size_t nbytes,
                                                 DeviceIndex index, Stream stream) {
  return cuda::copy_async(dst, src, nbytes, index, stream.handle());
}

Error CudaAllocator::copy_host_to_device_batch(Span<const Copy> copies, DeviceIndex index) {
  return cuda::copy_batch(copies, true, index);
}

Error CudaAllocator::copy_device_to_host_batch(Span<const Copy> copies, DeviceIndex index) {
  return cuda::copy_batch(copies, false, index);
}

Error CudaAllocator::copy_file_to_device(void* dst, const char* path, uint64_t offset,
                                         size_t nbytes, DeviceIndex index) {
  const std::optional<Error> staged = cuda::copy_file(dst, path, offset, nbytes, index);
  return staged ? *staged : DeviceAllocator::copy_file_to_device(dst, path, offset, nbytes, index);
}

Error CudaAllocator::copy_async(void* dst, const void* src, size_t nbytes, cudaMemcpyKind direction,
                                Stream stream) {
  if (static_cast<unsigned>(direction) > cudaMemcpyDefault) {
    return fail(Error::InvalidArgument, "%d is no cudaMemcpyKind", static_cast<int>(direction));
  }
  return cuda::copy_async(dst, src, nbytes, -1, stream.handle());
}

}  // namespace millpond
