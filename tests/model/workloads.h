#pragma once

// Short programs that between them reach every path of the pool, on a device of kWorkloadBytes. Any
// action may fail, so each goes on with whatever it was given.

#include <array>

#include "model/program.h"

namespace millpond::model {

inline constexpr size_t kWorkloadBytes = size_t{32} << 20;

struct Workload {
  const char* name;
  void (*run)(Program& program, size_t device_bytes);
};

extern const std::array<Workload, 10> kWorkloads;

}  // namespace millpond::model
