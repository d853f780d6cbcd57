#include "bindings/cuda/driver.h"

#include <dlfcn.h>

#include <string>

#include "bindings/arguments.h"
#include "bindings/errors.h"

namespace millpond::python {
namespace {

Driver open_driver() {
  (void)allocator_for(DeviceType::CUDA);
  const auto lookup = reinterpret_cast<PFN_cuGetProcAddress_v12000>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL), "cuGetProcAddress_v2"));
  const auto find = [&](const char* symbol, int version) {
    void* address = nullptr;
    if (lookup != nullptr) {
      lookup(symbol, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
    }
    if (address == nullptr) {
      raise_error(Error::NotFound, std::string("the CUDA driver lacks ") + symbol);
    }
    return address;
  };
  Driver table;
#define MILLPOND_RESOLVE(member, symbol, version) \
  table.member = reinterpret_cast<decltype(table.member)>(find(#symbol, version));
  MILLPOND_PYTHON_DRIVER_FUNCTIONS(MILLPOND_RESOLVE)
#undef MILLPOND_RESOLVE
  return table;
}

}  // namespace

const Driver& driver() {
  // Not a guarded static: raising runs Python code, and a thread at the guard would hold the GIL.
  static constinit Driver table;
  if (table.get_error_name == nullptr) {
    table = open_driver();
  }
  return table;
}

void check_driver(CUresult result, const char* action) {
  if (result == CUDA_SUCCESS) {
    return;
  }
  const char* name = nullptr;
  driver().get_error_name(result, &name);
  const bool of_capture = result >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED &&
                          result <= CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
  raise_error(
      of_capture ? Error::InvalidState : Error::Internal,
      std::string(action) + (of_capture ? " is not possible during capture: " : " failed: ") +
          (name != nullptr ? name : "an unknown error") + " (" + std::to_string(result) + ")",
      result);
}

ContextScope::ContextScope(CUcontext context)
    : pushed_(driver().ctx_push(context) == CUDA_SUCCESS),
      relaxed_(driver().exchange_capture_mode(&mode_) == CUDA_SUCCESS) {}

ContextScope::~ContextScope() {
  if (relaxed_) {
    driver().exchange_capture_mode(&mode_);
  }
  if (CUcontext popped = nullptr; pushed_) {
    driver().ctx_pop(&popped);
  }
}

}  // namespace millpond::python
