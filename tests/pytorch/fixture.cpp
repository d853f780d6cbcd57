#include "fixture.h"

#include <cstdlib>
#include <thread>

#include "install.h"

// ATen calls this at its load; no header declares it.
namespace c10::cuda::_internal {
void setHasPrimaryContext(bool (*func)(DeviceIndex));
}

namespace millpond::test {

Tensor::Tensor(CUDAStream stream, size_t bytes) : size(bytes) {
  const CUDAStreamGuard guard(stream);
  data = caching::get()->allocate(bytes);
  touch(stream, true);
}

void Tensor::touch(CUDAStream stream, bool writes) const {
  const CUDAStreamGuard guard(stream);
  const std::vector<fake_cuda::Range> whole{{data.get(), size}};
  EXPECT_CUDA(fake_cuda::launch(stream, whole, writes ? whole : decltype(whole){}));
}

std::vector<Tensor> scribble(CUDAStream stream, size_t bytes) {
  std::vector<Tensor> tensors;
  for (int count = 0; count < 70; ++count) {
    tensors.emplace_back(stream, bytes);
  }
  return tensors;
}

void synchronize() {
  for (int device = c10::cuda::device_count(); device-- > 0;) {
    ASSERT_EQ(cudaSetDevice(device), cudaSuccess);
    EXPECT_CUDA(cuCtxSynchronize());
  }
}

void order(CUDAStream first, CUDAStream second) {
  const CUDAStreamGuard in_its_context(first);
  backend().order(first.stream(), second.stream());
}

void on_another_thread(const std::function<void()>& work) {
  std::thread([&] {
    backend().enter_thread();
    work();
  }).join();
}

CUDAStream as_external(Stream stream) {
  return c10::cuda::getStreamFromExternal(stream.handle(), 0);
}

bool is_capturing(cudaStream_t stream) {
  CUstreamCaptureStatus status{};
  return cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS &&
         status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

Executable capture_to_pool(CUDAStream stream, const std::function<void()>& work) {
  caching::beginAllocateToPool(0, kPool, is_capturing);
  const Graph graph = capture(stream.stream(), work);
  caching::endAllocateToPool(0, kPool);
  return instantiate(graph);
}

PoolScope::PoolScope(c10::MempoolId_t pool) : pool_(pool) {
  caching::beginAllocateToPool(0, pool_, [](cudaStream_t) { return true; });
}

PoolScope::~PoolScope() {
  caching::endAllocateToPool(0, pool_);
  caching::releasePool(0, pool_);
}

bool is_on_millpond() { return std::getenv("PYTORCH_TEST_NATIVE") == nullptr; }

void PyTorch::SetUpTestSuite() {
  ASSERT_TRUE(!is_on_millpond() || millpond_install_in_torch());
  caching::init(c10::cuda::device_count());
  c10::cuda::_internal::setHasPrimaryContext([](c10::DeviceIndex) { return true; });
}

void PyTorch::TearDown() {
  synchronize();
  caching::emptyCache();
  EXPECT_OK(is_on_millpond() ? Error::Ok : trim(device()));
  EXPECT_EQ(backend().take_faults(), "");
  EXPECT_EQ(caching::getDeviceStats(0).allocation[0].current, 0);
  EXPECT_EQ(stats().reserved_bytes, 0);
  caching::setMemoryFraction(1, 0);
}

}  // namespace millpond::test
