#include "fake_cuda/fake_cuda.h"
#include "support/cuda_backend.h"
#include "support/host_kernels.h"

namespace millpond::test {
namespace {

// Needs no delay: the fake runs nothing until something waits for it.
class FakeBackend final : public CudaBackend {
 public:
  void fill(Stream stream, void* start, size_t bytes, uint8_t value) override {
    EXPECT_CUDA(fake_cuda::launch(stream.handle(), {}, {{start, bytes}},
                                  [=] { host_kernels::fill(start, bytes, value); }));
  }
  void check(Stream stream, const void* start, size_t bytes, uint8_t value) override {
    EXPECT_CUDA(fake_cuda::launch(stream.handle(), {{start, bytes}}, {},
                                  [=] { host_kernels::check(start, bytes, value); }));
  }

  uint64_t close_gate(Stream stream) override {
    return static_cast<uint64_t>(fake_cuda::stall(stream.handle()));
  }
  void open_gate(uint64_t gate) override { fake_cuda::open(fake_cuda::Gate{gate}); }

  void note_host_write(void* start, size_t bytes) override {
    fake_cuda::host_write({start, bytes});
  }
  uint64_t driver_calls() override { return fake_cuda::call_count(); }

  std::string take_faults() override {
    synchronize_device();
    std::string faults = host_kernels::take_faults();
    for (const std::string& violation : fake_cuda::take_violations()) {
      faults += violation + '\n';
    }
    return faults;
  }
};

}  // namespace

Backend& backend() {
  static auto* const instance = new FakeBackend;
  return *instance;
}

}  // namespace millpond::test
