#pragma once

#include <vector>

#include "suites/pair_race.h"

namespace millpond::bench {

struct AdapterRace {
  const char* name;
  const char* label;
  PairRace run;
};

/// Those of the adapters that need a CUDA device.
std::vector<AdapterRace> cuda_adapter_races();

}  // namespace millpond::bench
