#include <atomic>
#include <cstdlib>

#include "support/cuda_backend.h"
#include "support/gpu_kernels.h"

namespace millpond::test {
namespace {

class GpuBackend final : public CudaBackend {
 public:
  GpuBackend() {
    EXPECT_CUDA(gpu_kernels::start(&signals_));
    if (signals_ == nullptr) {
      std::abort();
    }
  }

  void fill(Stream stream, void* start, size_t bytes, uint8_t value) override {
    EXPECT_CUDA(gpu_kernels::fill(stream.handle(), start, bytes, value));
  }
  void check(Stream stream, const void* start, size_t bytes, uint8_t value) override {
    EXPECT_CUDA(gpu_kernels::check(stream.handle(), start, bytes, value));
  }
  void delay(Stream stream, std::chrono::microseconds time) override {
    EXPECT_CUDA(gpu_kernels::delay(stream.handle(), static_cast<uint64_t>(time.count()) * 1000));
  }

  uint64_t close_gate(Stream stream) override {
    const uint64_t gate = ++gates_;
    EXPECT_CUDA(gpu_kernels::wait_at_gate(stream.handle(), gate));
    return gate;
  }
  void open_gate(uint64_t gate) override {
    signals_->opened[gate % gpu_kernels::Signals::kGates] = gate;
  }

  std::string take_faults() override {
    synchronize_device();
    std::string faults = signals_->wrong_bytes != 0 ? "wrong bytes\n" : "";
    if (signals_->gate_timed_out != 0) {
      faults += "deadlock: something waited for a closed gate\n";
    }
    signals_->wrong_bytes = 0;
    signals_->gate_timed_out = 0;
    return faults;
  }

 private:
  volatile gpu_kernels::Signals* signals_ = nullptr;
  std::atomic<uint64_t> gates_{0};
};

}  // namespace

Backend& backend() {
  static auto* const instance = new GpuBackend;
  return *instance;
}

}  // namespace millpond::test
