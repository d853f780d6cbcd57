#pragma once

#include <Python.h>
#include <unistd.h>

#include <exception>
#include <optional>

namespace millpond::python {

/// Python ends a thread that outlives the interpreter by unwinding it, which would abort in a
/// destructor.
[[noreturn]] inline void stop_thread() {
  for (;;) {
    pause();
  }
}

/// For `body` that may run Python code, or let go of the GIL by itself. The thread can be ended in
/// there, so `body` owns no Python object: its destructor would run without the GIL.
template <typename Body>
auto in_python(Body body) {
  try {
    return body();
  } catch (const std::exception&) {
    throw;
  } catch (...) {
    stop_thread();
  }
}

template <typename Function, typename... Arguments>
auto call_python(const Function& function, const Arguments&... arguments) {
  return in_python([&] { return function(arguments...); });
}

/// Lets other Python threads run for as long as it lives. Unlike nanobind's guard, it is safe in a
/// daemon thread that outlives the interpreter.
class ReleasedGil {
 public:
  ReleasedGil() : thread_(PyEval_SaveThread()) {}
  ~ReleasedGil() { take_back(); }
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  /// Runs `body`, which must not throw, with the GIL.
  template <typename Body>
  auto with_gil(Body body) noexcept {
    take_back();
    const auto result = body();
    thread_ = PyEval_SaveThread();
    return result;
  }

 private:
  void take_back() noexcept {
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {
      stop_thread();
    }
  }

  PyThreadState* thread_;
};

/// For any thread, with the GIL or without. One that outlives the interpreter stops here.
class HeldGil {
 public:
  HeldGil() noexcept {
    try {
      state_ = PyGILState_Ensure();
    } catch (...) {
      stop_thread();
    }
  }
  ~HeldGil() { PyGILState_Release(state_); }
  HeldGil(const HeldGil&) = delete;
  HeldGil& operator=(const HeldGil&) = delete;

 private:
  PyGILState_STATE state_ = PyGILState_UNLOCKED;
};

template <typename Body>
auto without_gil(Body body) {
  const ReleasedGil released;
  return body();
}

/// For a free, which comes on any thread and may wait for the device, whose host callbacks may be
/// waiting for the GIL.
template <typename Body>
void without_gil_if_held(Body body) {
  std::optional<ReleasedGil> released;
  if (Py_IsInitialized() != 0 && PyGILState_Check() != 0) {
    released.emplace();
  }
  body();
}

}  // namespace millpond::python
