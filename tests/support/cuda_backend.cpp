#include "support/cuda_backend.h"

#include <dlfcn.h>

#include <cstdlib>

namespace millpond::test {
namespace {

TestDriver open_driver() {
  // Streams that share a hardware queue would wait behind each other's gates.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  TestDriver driver;
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) {
    driver.problem = "there is no CUDA driver";
    return driver;
  }
// The second macro level lets <cuda.h> add its version suffix to the name.
#define MILLPOND_QUOTE(symbol) #symbol
#define MILLPOND_RESOLVE(member, symbol)                                                         \
  driver.member = reinterpret_cast<decltype(&(symbol))>(dlsym(library, MILLPOND_QUOTE(symbol))); \
  expect_success(driver.member == nullptr ? CUDA_ERROR_NOT_FOUND : CUDA_SUCCESS, #symbol);
  MILLPOND_TEST_DRIVER_FUNCTIONS(MILLPOND_RESOLVE)
  if (driver.init == nullptr || driver.init(0) != CUDA_SUCCESS) {
    driver.problem = "there is no CUDA device";
  }
  return driver;
}

}  // namespace

const TestDriver& cu() {
  static const auto* const driver = new TestDriver(open_driver());
  return *driver;
}

void expect_success(int result, const char* call) {
  if (result != 0) {
    ADD_FAILURE() << call << " gave error " << result;
  }
}

size_t driver_free_bytes() {
  size_t free = 0;
  size_t total = 0;
  EXPECT_CUDA(cu().mem_get_info(&free, &total));
  return free;
}

std::string why_backend_is_missing() { return cu().problem; }

CudaBackend::CudaBackend() {
  EXPECT_CUDA(cu().primary_ctx_retain(&context_, 0));
  enter_thread();
}

void CudaBackend::enter_thread() { EXPECT_CUDA(cu().ctx_set_current(context_)); }

CUstream_st* CudaBackend::create_stream() {
  CUstream stream = nullptr;
  EXPECT_CUDA(cu().stream_create(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

void CudaBackend::destroy_stream(Stream stream) {
  EXPECT_CUDA(cu().stream_destroy(stream.handle()));
}

void CudaBackend::order(Stream first, Stream second) {
  CUevent event = nullptr;
  EXPECT_CUDA(cu().event_create(&event, CU_EVENT_DISABLE_TIMING));
  EXPECT_CUDA(cu().event_record(event, first.handle()));
  EXPECT_CUDA(cu().stream_wait_event(second.handle(), event, 0));
  EXPECT_CUDA(cu().event_destroy(event));
}

void CudaBackend::synchronize(Stream stream) {
  EXPECT_CUDA(cu().stream_synchronize(stream.handle()));
}

void CudaBackend::synchronize_device() { EXPECT_CUDA(cu().ctx_synchronize()); }

}  // namespace millpond::test
