#pragma once

#include <millpond/pool.h>

#include "bindings/arguments.h"
#include "bindings/gil.h"

namespace millpond::python {

/// The arguments of Python's `PoolStats`.
nb::dict to_fields(const PoolStats& stats);

/// Calls `call` with the named device, and without the GIL.
template <typename Call>
auto on_device(nb::handle name, Call call) {
  const Device device = to_device(name);
  return without_gil([&] { return call(device); });
}

}  // namespace millpond::python
