// The command must run where there is no driver, so it looks up the few calls that it needs.

#include <dlfcn.h>

#include <memory>
#include <string>
#include <vector>

#include "backends/cuda/driver.h"
#include "cli/command_error.h"
#include "cli/replay/stream_set.h"

namespace millpond::cli {
namespace {

// The library's table of calls, filled again, as the library keeps its own copy hidden.
cuda::Driver load_driver() {
  void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  const auto get_address = reinterpret_cast<PFN_cuGetProcAddress_v12000>(
      library != nullptr ? dlsym(library, "cuGetProcAddress_v2") : nullptr);
  const auto look_up = [&](const char* symbol, int version) {
    void* address = nullptr;
    if (get_address != nullptr) {
      get_address(symbol, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
    }
    return address;
  };
  cuda::Driver driver;
#define MILLPOND_LOOK_UP(member, symbol, version) \
  driver.member = reinterpret_cast<decltype(driver.member)>(look_up(#symbol, version));
  MILLPOND_DRIVER_FUNCTIONS(MILLPOND_LOOK_UP)
#undef MILLPOND_LOOK_UP
  if (driver.stream_create == nullptr) {
    throw CommandError(ExitStatus::CannotBeDone, "cannot open the CUDA driver, libcuda.so.1");
  }
  return driver;
}

class CudaStreamSet final : public StreamSet {
 public:
  CudaStreamSet() = default;
  CudaStreamSet(const CudaStreamSet&) = delete;
  CudaStreamSet& operator=(const CudaStreamSet&) = delete;

  ~CudaStreamSet() override {
    for (CUstream stream : streams_) {
      driver_.stream_synchronize(stream);
      driver_.stream_destroy(stream);
    }
    if (event_ != nullptr) {
      driver_.event_destroy(event_);
    }
    if (CUcontext popped = nullptr; context_pushed_) {
      driver_.ctx_pop(&popped);
    }
  }

  // Apart from the constructor, so that the destructor undoes a start that fails half-way.
  void start(DeviceIndex index, size_t count) {
    CUdevice device = 0;
    CUcontext context = nullptr;
    check(driver_.device_get(&device, index), "cuDeviceGet");
    check(driver_.primary_ctx_retain(&context, device), "cuDevicePrimaryCtxRetain");
    check(driver_.ctx_push(context), "cuCtxPushCurrent");
    context_pushed_ = true;
    check(driver_.event_create(&event_, CU_EVENT_DISABLE_TIMING), "cuEventCreate");
    while (streams_.size() < count) {
      CUstream stream = nullptr;
      check(driver_.stream_create(&stream, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
      streams_.push_back(stream);
    }
  }

  Stream at(size_t index) override { return streams_[index]; }

  // One event is enough: recording it again does not affect the waits already queued.
  void order(size_t first, size_t second) override {
    check(driver_.event_record(event_, streams_[first]), "cuEventRecord");
    check(driver_.stream_wait_event(streams_[second], event_, 0), "cuStreamWaitEvent");
  }

  void synchronize() override {
    for (CUstream stream : streams_) {
      check(driver_.stream_synchronize(stream), "cuStreamSynchronize");
    }
  }

 private:
  void check(CUresult result, const char* call) const {
    if (result != CUDA_SUCCESS) {
      const char* name = nullptr;
      driver_.get_error_name(result, &name);
      throw CommandError(
          ExitStatus::CannotBeDone,
          std::string(call) + " failed with " + (name != nullptr ? name : "an unknown code"));
    }
  }

  cuda::Driver driver_ = load_driver();
  bool context_pushed_ = false;
  CUevent event_ = nullptr;
  std::vector<CUstream> streams_;
};

}  // namespace

std::unique_ptr<StreamSet> StreamSet::create_cuda(DeviceIndex index, size_t count) {
  auto streams = std::make_unique<CudaStreamSet>();
  streams->start(index, count);
  return streams;
}

}  // namespace millpond::cli
