#pragma once

// `torch.cuda._sanitizer` forgets an address's accesses at each of these.

#include <c10/core/impl/GPUTrace.h>

namespace millpond::torch {

inline void tell_sanitizer_of_allocation(void* data) {
  if (const c10::impl::PyInterpreter* python = c10::impl::GPUTrace::get_trace()) [[unlikely]] {
    (*python)->trace_gpu_memory_allocation(c10::kCUDA, reinterpret_cast<uintptr_t>(data));
  }
}

inline void tell_sanitizer_of_free(void* data) {
  if (const c10::impl::PyInterpreter* python = c10::impl::GPUTrace::get_trace()) [[unlikely]] {
    (*python)->trace_gpu_memory_deallocation(c10::kCUDA, reinterpret_cast<uintptr_t>(data));
  }
}

}  // namespace millpond::torch
