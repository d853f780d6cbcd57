#pragma once

#include <c10/cuda/CUDAException.h>
#include <c10/util/env.h>

#include <atomic>

#include "sanitizer.h"

namespace millpond::torch {

/// While caching is off, each tensor is a cudaMalloc of its own, in no pool and no statistics.
/// Thread-safe.
class Uncached {
 public:
  /// At the start of CUDA, as programs set it after their imports.
  void read_environment() {
    is_forced_ = c10::utils::check_env("PYTORCH_NO_CUDA_MEMORY_CACHING") == true;
    set_wanted(is_wanted_);
  }
  void set_wanted(bool is_wanted) {
    is_wanted_ = is_wanted;
    is_on_ = is_wanted || is_forced_;
  }
  [[nodiscard]] bool is_wanted() const { return is_wanted_; }
  [[nodiscard]] bool is_on() const { return is_on_.load(std::memory_order_relaxed); }
  /// If so, a block that the pool does not know is taken to be one of these.
  [[nodiscard]] bool has_been_used() const { return has_been_used_; }

  void* allocate(size_t nbytes) {
    has_been_used_ = true;
    void* data = nullptr;
    C10_CUDA_CHECK(cudaMalloc(&data, nbytes));
    tell_sanitizer_of_allocation(data);
    return data;
  }
  /// False if it cannot be one of these.
  bool deallocate(void* data) const {
    if (has_been_used()) {
      tell_sanitizer_of_free(data);
      C10_CUDA_CHECK(cudaFree(data));
    }
    return has_been_used();
  }

 private:
  std::atomic<bool> is_on_{false};
  std::atomic<bool> is_wanted_{false};
  std::atomic<bool> is_forced_{false};
  std::atomic<bool> has_been_used_{false};
};

}  // namespace millpond::torch
