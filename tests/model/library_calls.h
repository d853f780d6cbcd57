#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>

#include "fake_cuda/fake_cuda.h"

namespace millpond::model {

/// Thrown when the pool has broken a promise.
struct Failure {
  std::string text;
};

void require(bool condition, const char* promise, const char* detail = "");

/// For the model's own driver calls, which never fail.
void must(CUresult result);

/// Something that goes wrong only inside the library; the model's own calls are spared.
struct Fault {
  enum class Kind : uint8_t { None, DriverCall, HostAllocation };

  Kind kind = Kind::None;
  /// Which of the library's driver calls or host allocations; 1 is the next.
  uint64_t nth = 0;
  CUresult code = CUDA_ERROR_UNKNOWN;
};

enum class MayBlock : bool { No, Yes };

/// The way into the library. It applies the faults, and checks what holds for every call.
class LibraryCalls {
 public:
  struct Outcome {
    /// A fault struck during the call.
    bool faulted = false;
    /// How many messages went to the log handler.
    size_t reports = 0;
  };

  explicit LibraryCalls(fake_cuda::Fence ignored);
  ~LibraryCalls();
  LibraryCalls(const LibraryCalls&) = delete;
  LibraryCalls& operator=(const LibraryCalls&) = delete;

  /// `body` makes one call, and uses neither the driver nor the heap itself.
  Outcome call(MayBlock may_block, const std::function<void()>& body);

  void plan(Fault fault) { planned_ = fault; }

  /// The driver call that last failed, or "operator new", or null.
  [[nodiscard]] const char* struck() const { return struck_; }
  [[nodiscard]] const char* last_report() const { return last_report_.data(); }

 private:
  bool run_with_fault(const std::function<void()>& body);

  fake_cuda::Fence ignored_;
  Fault planned_;
  const char* struck_ = nullptr;
  size_t reports_ = 0;
  std::array<char, 512> last_report_{};
};

}  // namespace millpond::model
