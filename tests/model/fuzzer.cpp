// The libFuzzer target. The pool's mode and the machine come from the usual MILLPOND_* and
// FAKE_CUDA_* variables, except that the device has 128 MiB unless they say otherwise.

#include <cstdio>
#include <cstdlib>

#include "model/interpreter.h"
#include "model/setting.h"

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const std::string bytes = std::to_string(millpond::model::Setting{}.device_bytes);
  return setenv("FAKE_CUDA_DEVICE_BYTES", bytes.c_str(), 0);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace millpond::model;
  // The pools live on from one input to the next, but each input leaves them empty.
  Program program;
  try {
    run_to_end(program, [&] { interpret(program, {data, size}, WithFaults::Yes); });
  } catch (const Failure& failure) {
    std::fprintf(stderr, "%s\n", failure.text.c_str());
    std::abort();
  }
  return 0;
}
