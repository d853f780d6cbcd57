#pragma once

#include <nanobind/nanobind.h>

namespace millpond::python {

namespace nb = nanobind;

// Each adds one subject to `millpond._core`, which only the package itself calls.
void bind_copies(nb::module_& module);
void bind_cupy(nb::module_& module);
void bind_dlpack(nb::module_& module);
void bind_owners(nb::module_& module);
void bind_plan(nb::module_& module);
void bind_pool(nb::module_& module);
void bind_region(nb::module_& module);
void bind_run(nb::module_& module);
void bind_tags(nb::module_& module);
/// Only in a build with CUDA.
void bind_streams(nb::module_& module);

}  // namespace millpond::python
