#include "affine.h"

namespace {

__global__ void affine_kernel(Affine affine) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < affine.count) {
    affine.output[i] = affine.weights[i] * affine.input[i] + 1;
  }
}

}  // namespace

const char* launch_on_gpu(const Affine& affine) {
  constexpr unsigned kThreads = 256;
  affine_kernel<<<static_cast<unsigned>((affine.count + kThreads - 1) / kThreads), kThreads>>>(
      affine);
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
