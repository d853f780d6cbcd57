#pragma once

#include <atomic>

#include "pool/device_lock.h"
#include "pool/tag_names.h"

namespace millpond::pool {

/// Whether a heap may be used. Read with no lock.
class SleepState {
 public:
  enum class Phase : uint8_t { kAwake, kFallingAsleep, kAsleep, kMoving };

  explicit SleepState(const Tag* tag) : tag_(tag) {}

  [[nodiscard]] const Tag* tag() const { return tag_; }
  [[nodiscard]] bool is(Phase phase) const { return phase_.load() == phase; }
  [[nodiscard]] bool is_awake() const { return is(Phase::kAwake); }
  void set(Phase phase) DEVICE_LOCKED { phase_.store(phase); }

  [[nodiscard]] Error require_awake() const {
    return is_awake() ? Error::Ok
                      : fail(Error::InvalidState, "the tag \"%s\" %s", name_of(tag_),
                             is(Phase::kMoving)
                                 ? "is being moved, or its move has failed and must be made again"
                                 : "is asleep; wake it first");
  }
  [[nodiscard]] Error require_asleep() const {
    return is(Phase::kAsleep)
               ? Error::Ok
               : fail(Error::InvalidState, "the tag \"%s\" is not asleep", name_of(tag_));
  }

 private:
  const Tag* tag_;
  std::atomic<Phase> phase_{Phase::kAwake};
};

}  // namespace millpond::pool
