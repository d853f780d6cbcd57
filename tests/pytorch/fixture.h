#pragma once

// PyTorch's allocator through c10 alone, on the fake driver, whose oracle finds the races that a
// GPU would show only with bad timing.

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#include <millpond/cuda.h>

#include "fake_cuda/fake_cuda.h"
#include "support/graphs.h"
#include "support/log_recorder.h"
#include "support/workload.h"

namespace millpond::test {

namespace caching = c10::cuda::CUDACachingAllocator;
using c10::cuda::CUDAStream;
using c10::cuda::CUDAStreamGuard;

inline constexpr c10::MempoolId_t kPool{0, 1};

/// Allocated and written on a stream.
struct Tensor {
  Tensor(CUDAStream stream, size_t bytes);
  void touch(CUDAStream stream, bool writes) const;

  c10::DataPtr data;
  size_t size;
};

/// Enough new tensors that any block which the pool wrongly thinks free is among them.
std::vector<Tensor> scribble(CUDAStream stream, size_t bytes);

/// Waits for every device.
void synchronize();

/// Puts later work on `second` after the work now on `first`.
void order(CUDAStream first, CUDAStream second);

/// Runs `work` on a new thread, and waits for it.
void on_another_thread(const std::function<void()>& work);

CUDAStream as_external(Stream stream);
bool is_capturing(cudaStream_t stream);

/// As at::cuda::CUDAGraph does it. The pool stays retained.
Executable capture_to_pool(CUDAStream stream, const std::function<void()>& work);

/// As `torch.cuda.use_mem_pool`, for every thread.
class PoolScope {
 public:
  explicit PoolScope(c10::MempoolId_t pool = kPool);
  ~PoolScope();
  PoolScope(const PoolScope&) = delete;
  PoolScope& operator=(const PoolScope&) = delete;

 private:
  c10::MempoolId_t pool_;
};

/// False if PYTORCH_TEST_NATIVE has left PyTorch's own allocator in place.
bool is_on_millpond();

class PyTorch : public testing::Test {
 protected:
  static void SetUpTestSuite();
  void TearDown() override;

  LogRecorder log_;
  CUDAStream first_ = c10::cuda::getStreamFromPool();
  CUDAStream second_ = c10::cuda::getStreamFromPool();
  CUDAStream third_ = c10::cuda::getStreamFromPool();
};

}  // namespace millpond::test
