#include "cli/replay/stream_set.h"

#include <cstdint>
#include <vector>

namespace millpond::cli {
namespace {

// The CPU device queues nothing and only compares handles, so any distinct addresses serve.
class CpuStreamSet final : public StreamSet {
 public:
  explicit CpuStreamSet(size_t count) : handles_(count) {}

  Stream at(size_t index) override { return reinterpret_cast<CUstream_st*>(&handles_[index]); }
  void order(size_t /*first*/, size_t /*second*/) override {}
  void synchronize() override {}

 private:
  std::vector<uint64_t> handles_;
};

}  // namespace

std::unique_ptr<StreamSet> StreamSet::create([[maybe_unused]] Device device, size_t count) {
#if MILLPOND_HAS_CUDA
  if (!device.is_cpu()) {
    return create_cuda(device.index(), count);
  }
#endif
  return std::make_unique<CpuStreamSet>(count);
}

}  // namespace millpond::cli
