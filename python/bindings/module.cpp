#include "bindings/module.h"

// NOLINTNEXTLINE(modernize-avoid-c-arrays): inside nanobind's macro.
NB_MODULE(_core, module) {
  using namespace millpond::python;
  // Memory that other libraries still hold at exit is not a fault to print.
  nb::set_leak_warnings(false);
  module.attr("version") = MILLPOND_VERSION;
  bind_plan(module);
  bind_pool(module);
}
