#pragma once

#include <algorithm>
#include <map>
#include <optional>

#include "bindings/module.h"

namespace millpond::python {

/// What CuPy's own pool would say of the arrays that Millpond serves. The GIL guards it.
class CupyUsage {
 public:
  struct OfDevice {
    size_t used = 0;
    /// The most that has been used since CuPy last gave its free memory back.
    size_t held = 0;
    /// 0 for none. Empty until CuPy has been asked.
    std::optional<size_t> limit;
  };

  /// `limit_of_current_device` is called at a device's first array.
  explicit CupyUsage(nb::object limit_of_current_device)
      : ask_for_limit_(std::move(limit_of_current_device)) {}

  OfDevice& of(int index) { return devices_[index]; }

  /// For the current device. False if that would pass CuPy's limit.
  bool add(int index, size_t bytes) {
    OfDevice& own = of(index);
    const size_t limit = own.limit ? *own.limit : nb::cast<size_t>(ask_for_limit_());
    own.limit = limit;
    const bool fits = limit == 0 || bytes <= limit - std::min(own.used, limit);
    own.used += fits ? bytes : 0;
    return fits;
  }

 private:
  nb::object ask_for_limit_;
  std::map<int, OfDevice> devices_;
};

}  // namespace millpond::python
