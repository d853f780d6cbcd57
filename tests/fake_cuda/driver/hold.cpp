#include "fake_cuda/driver/calls.h"

namespace fake_cuda {
namespace {

// Of the thread, so that calls which are not held share nothing and order no threads.
thread_local Hold* own_hold = nullptr;

}  // namespace

struct HoldAccess {
  static void pass(Hold& hold, size_t call, Hold::Moment moment) {
    if (moment == hold.moment_ && (hold.call_ == kAnyCall || hold.call_ == call) &&
        --hold.calls_to_go_ == 0) {
      hold.reached_ = true;
      hold.released_.wait(false);
    }
  }
};

Hold::Hold(const char* name, uint64_t nth, Moment moment)
    : call_(index_of(name)), calls_to_go_(nth), moment_(moment) {}

void Hold::run(const std::function<void()>& body) {
  own_hold = this;
  body();
  own_hold = nullptr;
}

void Hold::release() {
  released_ = true;
  released_.notify_all();
}

void wait_if_held(CallId id, Hold::Moment moment) {
  // A callback runs under the lock, and its calls are refused anyway.
  if (own_hold != nullptr && !Lock::held()) {
    HoldAccess::pass(*own_hold, id.index, moment);
  }
}

}  // namespace fake_cuda
