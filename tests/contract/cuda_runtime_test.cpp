#include <cuda_runtime_api.h>

#include "contract/contract.h"
#include "support/every_call.h"

namespace millpond::test {
namespace {

// Debug mode is left out because compute-sanitizer reports the error that is planted here.
using CudaRuntime = PooledContract;

TEST_F(CudaRuntime, NoCallSetsOrClearsTheLastError) {
  make_every_call(0, stream_);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);

  ASSERT_EQ(cudaSetDevice(device_count(DeviceType::CUDA)), cudaErrorInvalidDevice);
  make_every_call(0, stream_);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidDevice);
}

}  // namespace
}  // namespace millpond::test
