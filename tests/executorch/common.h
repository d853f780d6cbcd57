#pragma once

#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>
#include <millpond/adapters/executorch.h>

#include "support/host_data.h"
#include "support/workload.h"

namespace executorch::runtime {
inline std::ostream& operator<<(std::ostream& out, Error error) { return out << to_string(error); }
}  // namespace executorch::runtime

namespace millpond::test {

namespace et = executorch::runtime;
using executorch::extension::make_tensor_ptr;
using executorch::extension::Module;

/// What ExecuTorch logs while `body` runs.
template <typename Body>
std::string log_of(Body body) {
  testing::internal::CaptureStderr();
  body();
  return testing::internal::GetCapturedStderr();
}

/// The start of the arena at this position, in the list of one method.
inline uint8_t* arena_start(ExecuTorchMemory& memory, size_t method, uint32_t position) {
  return static_cast<uint8_t*>(*memory.allocator(method)->get_offset_address(position, 0, 0));
}

inline size_t arena_size(Module& module, const std::string& method, size_t position) {
  return static_cast<size_t>(*module.method_meta(method)->memory_planned_buffer_size(position));
}

inline size_t live_bytes(Device device) { return pool_stats(device)->live_bytes; }

/// Empties a device's pool, and limits it while this lives.
class Limit {
 public:
  Limit(Device device, size_t bytes) : device_(device) {
    EXPECT_OK(trim(device));
    EXPECT_OK(set_memory_limit(device, bytes));
  }
  ~Limit() { EXPECT_OK(set_memory_limit(device_, kNoLimit)); }
  Limit(const Limit&) = delete;
  Limit& operator=(const Limit&) = delete;

 private:
  Device device_;
};

}  // namespace millpond::test
