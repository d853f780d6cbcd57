#pragma once

#include <Python.h>
#include <unistd.h>

#include <optional>

namespace millpond::python {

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
      // Python ends such a thread by unwinding it, which would abort in a destructor.
      for (;;) {
        pause();
      }
    }
  }

  PyThreadState* thread_;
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
