// Times an allocation and its free through ExecuTorch's interface, beside the pool's own.

#include <millpond/adapters/executorch.h>
#include <millpond/device_info.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>

namespace {

constexpr int kPairs = 2'000;
constexpr int kRounds = 201;

template <typename Allocator>
double nanoseconds_per_pair(Allocator* known, size_t bytes) {
  // Hides the type, so that each call is virtual, as it is in a runtime.
  Allocator* const volatile hidden = known;
  Allocator& allocator = *hidden;
  const auto start = std::chrono::steady_clock::now();
  for (int pair = 0; pair < kPairs; ++pair) {
    const auto block = allocator.allocate(bytes, 0);
    if (!block.ok()) {
      std::fprintf(stderr, "%s\n", millpond::last_error_message());
      std::exit(1);
    }
    allocator.deallocate(*block, 0);
  }
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  return time.count() / kPairs;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void compare(millpond::DeviceType type, const char* name) {
  millpond::DeviceAllocator* const pool = millpond::get_device_allocator(type);
  millpond::ExecuTorchAllocator adapter(*pool);
  for (const size_t bytes : {size_t{256}, size_t{16} << 10, size_t{1} << 20}) {
    std::vector<double> direct;
    std::vector<double> adapted;
    for (int round = 0; round < kRounds; ++round) {
      direct.push_back(nanoseconds_per_pair(pool, bytes));
      adapted.push_back(
          nanoseconds_per_pair<executorch::runtime::DeviceAllocator>(&adapter, bytes));
    }
    std::printf("%-6s %8zu %10.1f %10.1f %+9.1f%%\n", name, bytes, median(direct), median(adapted),
                (median(adapted) / median(direct) - 1) * 100);
  }
}

}  // namespace

int main() {
  std::printf("%-6s %8s %10s %10s %10s\n", "device", "bytes", "pool, ns", "adapter", "added");
  compare(millpond::DeviceType::CPU, "cpu");
  if (millpond::device_count(millpond::DeviceType::CUDA) > 0) {
    compare(millpond::DeviceType::CUDA, "cuda");
  }
}
