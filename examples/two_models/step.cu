#include <memory>
#include <stdexcept>

#include "step.h"

namespace {

__global__ void compute_row(Step step) { step.compute(blockIdx.x * blockDim.x + threadIdx.x); }

__global__ void advance(Step step) { ++*step.position; }

void check(cudaError_t error) {
  if (error != cudaSuccess) {
    throw std::runtime_error(cudaGetErrorString(error));
  }
}

}  // namespace

std::function<void()> capture_on_gpu(const Step& step) {
  constexpr unsigned kThreads = 256;
  cudaGraph_t graph = nullptr;
  check(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
  compute_row<<<kWidth / kThreads, kThreads, 0, cudaStreamPerThread>>>(step);
  advance<<<1, 1, 0, cudaStreamPerThread>>>(step);
  check(cudaStreamEndCapture(cudaStreamPerThread, &graph));
  check(cudaGetLastError());

  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph, 0));
  check(cudaGraphDestroy(graph));
  const std::shared_ptr<CUgraphExec_st> owner(executable, cudaGraphExecDestroy);
  return [owner] { check(cudaGraphLaunch(owner.get(), cudaStreamLegacy)); };
}
