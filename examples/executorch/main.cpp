// Generates tokens with an ExecuTorch program whose prefill and decode methods share their arenas.
// Usage: example_executorch tests/executorch/programs/decoder.pte

#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>
#include <millpond/adapters/executorch.h>
#include <millpond/pool.h>

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <vector>

namespace {

using executorch::extension::from_blob;
using executorch::extension::Module;

// Runs a method on `tokens`, the first of which is at `position`. Returns the likeliest next token,
// or -1 after a failure.
int64_t next_token(Module& module, const char* method, std::vector<int64_t> tokens,
                   int64_t position) {
  constexpr auto kLong = executorch::aten::ScalarType::Long;
  const auto count = static_cast<int>(tokens.size());
  std::vector<int64_t> positions(tokens.size());
  std::iota(positions.begin(), positions.end(), position);
  const auto output = module.get(method, {from_blob(tokens.data(), {1, count}, kLong),
                                          from_blob(positions.data(), {count}, kLong)});
  if (!output.ok()) {
    return -1;
  }
  // The logits are in the shared arena, so they are read before another method runs.
  const auto& logits = output->toTensor();
  const float* end = logits.const_data_ptr<float>() + logits.numel();
  const float* last_row = end - logits.sizes().back();
  return std::max_element(last_row, end) - last_row;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fprintf(stderr, "Usage: %s PROGRAM.pte\n", argv[0]);
    return 2;
  }

  // Serves ExecuTorch's own device buffers and copies. A program on the CPU runs without it.
  const bool registered =
      millpond::register_executorch_allocator() == executorch::runtime::Error::Ok;
  std::printf("Millpond is%s ExecuTorch's CUDA allocator\n", registered ? "" : " not");

  Module module(argv[1]);
  const auto memory = millpond::ExecuTorchMemory::load(module, {"prefill", "decode"});
  if (!memory.ok()) {
    std::fprintf(stderr, "%s\n", to_string(memory.error()));
    return 1;
  }
  std::printf("Both methods have %zu bytes of arenas\nTokens:",
              millpond::pool_stats(millpond::DeviceType::CPU)->live_bytes);

  int64_t token = next_token(module, "prefill", {3, 1, 4, 1, 5, 9, 2, 6}, 0);
  for (int64_t position = 8; token >= 0 && position < 16; ++position) {
    std::printf(" %d", static_cast<int>(token));
    token = next_token(module, "decode", {token}, position);
  }
  std::printf("\n");
  return token >= 0 ? 0 : 1;
}
