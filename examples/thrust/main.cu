// Sorts a vector whose elements and temporary storage both come from Millpond, then takes a block
// through CCCL's resource interface.

#include <millpond/adapters/cccl.h>
#include <millpond/adapters/thrust.h>
#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/sort.h>

#include <algorithm>
#include <cstdio>
#include <random>
#include <stdexcept>
#include <vector>

namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) {
    throw std::runtime_error(cudaGetErrorString(status));
  }
}

}  // namespace

int main() try {
  std::vector<unsigned> expected(1 << 20);
  std::generate(expected.begin(), expected.end(), std::mt19937());
  const size_t nbytes = expected.size() * sizeof(unsigned);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));

  thrust::device_vector<unsigned, millpond::ThrustAllocator<unsigned>> keys(expected);

  const millpond::ThrustAllocator<> temporaries(stream);
  thrust::sort(thrust::cuda::par_nosync(temporaries).on(stream), keys.begin(), keys.end());

  millpond::CcclResource resource;
  void* copy = resource.allocate(stream, nbytes);
  check(cudaMemcpyAsync(copy, keys.data().get(), nbytes, cudaMemcpyDefault, stream));
  std::vector<unsigned> sorted(expected.size());
  check(cudaMemcpyAsync(sorted.data(), copy, nbytes, cudaMemcpyDefault, stream));
  resource.deallocate(stream, copy, nbytes);

  check(cudaStreamSynchronize(stream));
  check(cudaStreamDestroy(stream));
  std::sort(expected.begin(), expected.end());
  std::printf("%zu keys are %s\n", sorted.size(), sorted == expected ? "in order" : "wrong");
  return sorted == expected ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
