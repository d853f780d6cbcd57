#include "bindings/module.h"

// NOLINTNEXTLINE(modernize-avoid-c-arrays): inside nanobind's macro.
NB_MODULE(_core, module) {
  using namespace millpond::python;
  // Memory that other libraries still hold at exit is not a fault to print.
  nb::set_leak_warnings(false);
  module.attr("version") = MILLPOND_VERSION;
  bind_copies(module);
  bind_cupy(module);
  bind_dlpack(module);
  bind_owners(module);
  bind_plan(module);
  bind_pool(module);
  bind_region(module);
  bind_run(module);
  bind_tags(module);
#if MILLPOND_HAS_CUDA
  bind_streams(module);
#endif
}
