// Uses the allocator as NVE does for a lookup: scratch memory on the host and the device, which is
// freed and allocated again, with no wait, whenever a batch outgrows it.

#include <millpond/adapters/nve.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) {
    std::fprintf(stderr, "%s (%s)\n", cudaGetErrorName(status), millpond::last_error_message());
    std::exit(1);
  }
}

}  // namespace

int main() {
  // The last argument of NVE's tables, layers and execution contexts.
  const std::shared_ptr<nve::Allocator> allocator = std::make_shared<millpond::NveAllocator>();

  constexpr size_t kBatches = 16;
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  void* answers = nullptr;
  check(allocator->host_allocate(&answers, kBatches));
  char* const last_keys = static_cast<char*>(answers);

  for (size_t batch = 0; batch < kBatches; ++batch) {
    const size_t nbytes = (batch + 1) << 18;
    void* keys = nullptr;
    void* scratch = nullptr;
    check(allocator->host_allocate(&keys, nbytes));
    check(allocator->device_allocate(&scratch, nbytes));
    std::memset(keys, static_cast<int>(batch), nbytes);
    check(cudaMemcpyAsync(scratch, keys, nbytes, cudaMemcpyDefault, stream));
    check(cudaMemcpyAsync(last_keys + batch, static_cast<char*>(scratch) + nbytes - 1, 1,
                          cudaMemcpyDefault, stream));
    // Both blocks are still in use, and neither free waits.
    check(allocator->host_free(keys));
    check(allocator->device_free(scratch));
  }

  check(cudaStreamSynchronize(stream));
  size_t right = 0;
  for (size_t batch = 0; batch < kBatches; ++batch) {
    right += last_keys[batch] == static_cast<char>(batch) ? 1 : 0;
  }
  check(allocator->host_free(answers));
  check(cudaStreamDestroy(stream));
  std::printf("%zu of %zu batches came back right\n", right, kBatches);
  return right == kBatches ? 0 : 1;
}
