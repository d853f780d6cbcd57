// Runs one layer of a model from planned memory: allocates two arenas, finds each tensor through
// HierarchicalAllocator, uploads, runs a kernel and checks the result.

#include <millpond/millpond.h>

#include <array>
#include <cstdio>
#include <stdexcept>
#include <vector>

#include "affine.h"

namespace {

using millpond::DeviceMemoryBuffer;
using millpond::DeviceType;

constexpr size_t kCount = size_t{1} << 20;
constexpr size_t kTensorBytes = kCount * sizeof(float);

// What a memory planner would decide: constants in one arena, activations in another.
struct Placement {
  uint32_t arena;
  size_t offset;
};
constexpr std::array kArenaBytes{kTensorBytes, 2 * kTensorBytes};
constexpr Placement kWeights{0, 0};
constexpr Placement kInput{1, 0};
constexpr Placement kOutput{1, kTensorBytes};

void check(millpond::Error error) {
  if (error != millpond::Error::Ok) {
    throw std::runtime_error(millpond::last_error_message());
  }
}

float* address_of(const millpond::HierarchicalAllocator& memory, Placement tensor) {
  const auto address = memory.get_offset_address(tensor.arena, tensor.offset, kTensorBytes);
  check(address.error());
  return static_cast<float*>(*address);
}

void run_kernel([[maybe_unused]] DeviceType type, const Affine& affine) {
#if WITH_CUDA
  if (type == DeviceType::CUDA) {
    if (const char* error = launch_on_gpu(affine)) {
      throw std::runtime_error(error);
    }
    return;
  }
#endif
  for (size_t i = 0; i < affine.count; ++i) {
    affine.output[i] = affine.weights[i] * affine.input[i] + 1;
  }
}

void run_layer(DeviceType type) {
  // The buffers own the arenas; HierarchicalAllocator only borrows them.
  std::vector<DeviceMemoryBuffer> arenas;
  std::vector<millpond::Span<uint8_t>> spans;
  for (const size_t bytes : kArenaBytes) {
    auto arena = DeviceMemoryBuffer::create(bytes, type);
    check(arena.error());
    spans.push_back(arena->as_span());
    arenas.push_back(*std::move(arena));
  }
  const millpond::HierarchicalAllocator memory(spans);
  float* const weights = address_of(memory, kWeights);
  float* const input = address_of(memory, kInput);
  float* const output = address_of(memory, kOutput);

  // Small whole numbers, so that the result is exact on any device.
  std::vector<float> host_weights(kCount);
  std::vector<float> host_input(kCount);
  for (size_t i = 0; i < kCount; ++i) {
    host_weights[i] = static_cast<float>(i % 7);
    host_input[i] = static_cast<float>(i % 1000);
  }
  millpond::DeviceAllocator& allocator = *millpond::get_device_allocator(type);
  check(allocator.copy_host_to_device(weights, host_weights.data(), kTensorBytes, 0));
  check(allocator.copy_host_to_device(input, host_input.data(), kTensorBytes, 0));

  run_kernel(type, {weights, input, output, kCount});

  // Like cudaMemcpy, this waits for the kernel on the default stream.
  std::vector<float> result(kCount);
  check(allocator.copy_device_to_host(result.data(), output, kTensorBytes, 0));
  for (size_t i = 0; i < kCount; ++i) {
    if (result[i] != host_weights[i] * host_input[i] + 1) {
      throw std::runtime_error("the result is wrong");
    }
  }
}

}  // namespace

int main() {
  const bool gpu = WITH_CUDA != 0 && millpond::device_count(DeviceType::CUDA) > 0;
  try {
    run_layer(gpu ? DeviceType::CUDA : DeviceType::CPU);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "failed: %s\n", error.what());
    return 1;
  }
  std::printf("%zu results are right, on the %s\n", kCount, gpu ? "GPU" : "CPU device");
}
