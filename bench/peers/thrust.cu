#include <millpond/adapters/thrust.h>
#include <thrust/execution_policy.h>
#include <thrust/sort.h>

#include <stdexcept>

#include "sorter.h"

namespace millpond::bench {
namespace {

constexpr unsigned kBlockBits = 8;

void check(cudaError_t error) {
  if (error != cudaSuccess) {
    throw std::runtime_error(cudaGetErrorString(error));
  }
}

// Multiplying by an odd number and folding the high bits down both permute the positions.
__global__ void write_shuffled(unsigned* keys, unsigned bits) {
  const unsigned position = blockIdx.x * blockDim.x + threadIdx.x;
  const unsigned mixed = position * 2654435761U & ((1U << bits) - 1);
  keys[position] = (mixed ^ mixed >> bits / 2) * (UINT32_MAX >> bits);
}

__global__ void count_wrong(const unsigned* keys, unsigned bits, unsigned* count) {
  const unsigned position = blockIdx.x * blockDim.x + threadIdx.x;
  if (keys[position] != position * (UINT32_MAX >> bits)) {
    atomicAdd(count, 1U);
  }
}

class ThrustSorter final : public Sorter {
 public:
  ThrustSorter(unsigned most_bits, cudaStream_t stream) : stream_(stream) {
    check(cudaMalloc(&keys_, sizeof(unsigned) << most_bits));
    check(cudaMalloc(&count_, sizeof(unsigned)));
  }

  void shuffle(unsigned bits) override {
    bits_ = bits;
    write_shuffled<<<blocks(), 1U << kBlockBits, 0, stream_>>>(keys_, bits_);
    wait();
  }

  void sort_by_default() override { sort(thrust::cuda::par.on(stream_)); }

  void sort_with_millpond() override {
    sort(thrust::cuda::par(ThrustAllocator<>(stream_)).on(stream_));
  }

  size_t count_misplaced() override {
    check(cudaMemsetAsync(count_, 0, sizeof(unsigned), stream_));
    count_wrong<<<blocks(), 1U << kBlockBits, 0, stream_>>>(keys_, bits_, count_);
    unsigned count = 0;
    check(cudaMemcpyAsync(&count, count_, sizeof count, cudaMemcpyDeviceToHost, stream_));
    wait();
    return count;
  }

 private:
  unsigned blocks() const { return 1U << (bits_ - kBlockBits); }

  template <typename Policy>
  void sort(Policy policy) {
    thrust::sort(policy, keys_, keys_ + (size_t{1} << bits_));
    wait();
  }

  void wait() const {
    check(cudaGetLastError());
    check(cudaStreamSynchronize(stream_));
  }

  cudaStream_t stream_;
  unsigned* keys_ = nullptr;
  unsigned* count_ = nullptr;
  unsigned bits_ = kBlockBits;
};

}  // namespace

extern "C" __attribute__((visibility("default"))) Sorter* prepare_sorter(unsigned most_bits,
                                                                         cudaStream_t stream) {
  return new ThrustSorter(most_bits, stream);
}

}  // namespace millpond::bench
