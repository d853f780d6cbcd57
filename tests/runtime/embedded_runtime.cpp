// A program in the manner of an ExecuTorch runtime, built as those are: no exceptions, no RTTI and
// only the public headers. It registers an allocator, makes arenas and addresses them.

#include <millpond/millpond.h>

#include <array>
#include <cstdio>

#include "support/minimal_allocator.h"

#if MILLPOND_HAS_CUDA
#include <millpond/cuda.h>
#endif

namespace {

using namespace millpond;  // NOLINT(google-build-using-namespace)

int failures = 0;

void expect(bool holds, const char* claim) {
  if (!holds) {
    std::fprintf(stderr, "failed: %s (%s)\n", claim, last_error_message());
    ++failures;
  }
}

void round_trip(DeviceAllocator& allocator, HierarchicalAllocator planned) {
  const uint64_t sent = 0x0123456789ABCDEF;
  uint64_t received = 0;
  Result<void*> address = planned.get_offset_address(1, 56, sizeof sent);
  expect(address.ok() &&
             allocator.copy_host_to_device(address.get(), &sent, sizeof sent, 0) == Error::Ok &&
             allocator.copy_device_to_host(&received, *address, sizeof sent, 0) == Error::Ok &&
             received == sent,
         "a value returns from its planned address");
  expect(planned.get_offset_address(2, 0, 1).error() == Error::InvalidArgument, "bad id");
  expect(planned.get_offset_address(1, 57, 8).error() == Error::MemoryAllocationFailed, "overrun");
}

void run_a_plan(DeviceType type) {
  std::array<DeviceMemoryBuffer, 2> arenas;
  for (DeviceMemoryBuffer& arena : arenas) {
    Result<DeviceMemoryBuffer> made =
        DeviceMemoryBuffer::create(64, type, DeviceIndex{0}, DeviceAllocator::kDefaultAlignment);
    expect(made.ok() && made->size() == 64, "an arena is made");
    arena = std::move(made.get());
  }
  DeviceAllocator& allocator = *get_device_allocator(type);
  std::array spans{arenas[0].as_span(), arenas[1].as_span()};
  round_trip(allocator, HierarchicalAllocator(Span<Span<uint8_t>>(spans.data(), spans.size())));
  round_trip(allocator, HierarchicalAllocator({spans.data(), spans.size()}));

  std::array bumps{MemoryAllocator(64, static_cast<uint8_t*>(arenas[0].data())),
                   MemoryAllocator(64, static_cast<uint8_t*>(arenas[1].data()))};
  round_trip(allocator, HierarchicalAllocator(2, bumps.data()));
}

#if MILLPOND_HAS_CUDA
void use_the_cuda_allocator() {
  const Error expected = device_count(DeviceType::CUDA) > 0 ? Error::Ok : Error::NotFound;
  register_device_allocator(DeviceType::CUDA, &CudaAllocator::instance());
  cudaStream_t stream = nullptr;
  Result<void*> plain = CudaAllocator::instance().allocate(64, -1);
  Result<void*> ordered = CudaAllocator::allocate_async(64, 0, stream);
  expect(plain.error() == expected && ordered.error() == expected, "CUDA allocates if it exists");
  if (plain.ok() && ordered.ok()) {
    expect(CudaAllocator::memcpy_async(*ordered, *plain, 64, cudaMemcpyDeviceToDevice, stream) ==
               Error::Ok,
           "a copy is queued");
  }
  CudaAllocator::deallocate_async(*ordered, 0, stream);
  CudaAllocator::instance().deallocate(*plain, -1);
}
#endif

}  // namespace

int main() {
  static_assert(kNumDeviceTypes == 2);
  run_a_plan(DeviceType::CPU);

  static test::MinimalAllocator accelerator(DeviceType::CUDA);
  DeviceAllocatorRegistry::instance().register_allocator(accelerator.device_type(), &accelerator);
  run_a_plan(DeviceType::CUDA);
  expect(accelerator.uploads == 3 && accelerator.live == 0,
         "the registered allocator did the work");
#if MILLPOND_HAS_CUDA
  use_the_cuda_allocator();
#endif
  return failures == 0 ? 0 : 1;
}
