#include "support/backend.h"
#include "support/host_kernels.h"

namespace millpond::test {
namespace {

class CpuBackend final : public Backend {
 public:
  [[nodiscard]] Device device() const override { return DeviceType::CPU; }

  // The heap gives handles that are distinct while they live and recur afterwards.
  CUstream_st* create_stream() override { return reinterpret_cast<CUstream_st*>(new char); }
  void destroy_stream(Stream stream) override { delete reinterpret_cast<char*>(stream.handle()); }

  void fill(Stream /*stream*/, void* start, size_t bytes, uint8_t value) override {
    host_kernels::fill(start, bytes, value);
  }
  void check(Stream /*stream*/, const void* start, size_t bytes, uint8_t value) override {
    host_kernels::check(start, bytes, value);
  }
  std::string take_faults() override { return host_kernels::take_faults(); }
};

}  // namespace

std::string why_backend_is_missing() { return ""; }

Backend& backend() {
  static auto* const instance = new CpuBackend;
  return *instance;
}

}  // namespace millpond::test
