#pragma once

#include <functional>
#include <string>

#include "model/program.h"

namespace millpond::model {

/// The machine and the mode of the pool, which a process can choose only once.
struct Setting {
  enum class Mode : uint8_t {
    VirtualMemory,
    NoVirtualMemory,
    NoLargeReservation,
    Debug,
    DebugExact
  };

  Mode mode = Mode::VirtualMemory;
  size_t device_bytes = size_t{128} << 20;
  int devices = 1;
};

struct Verdict {
  /// Empty if all went well.
  std::string failure;
  /// What the body returned.
  std::string result;
};

/// Runs `body` in a child process, with pools of its own. The caller must never have used the
/// driver. A crash or a sanitizer's report is a failure too.
Verdict run_isolated(const Setting& setting, const std::function<std::string()>& body);

/// Starts `program`, runs `actions` and finishes it. A Failure gains the program's history.
void run_to_end(Program& program, const std::function<void()>& actions);

}  // namespace millpond::model
