#pragma once

#include "bindings/module.h"

namespace millpond::python {

/// From now on, a trace with stacks gets Python's frames. False if this interpreter's cannot be
/// read.
bool offer_python_stacks();

}  // namespace millpond::python
