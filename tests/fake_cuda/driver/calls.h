#pragma once

// What every entry point shares: the lock, counting, injected faults and violations.

#include <array>
#include <mutex>
#include <string_view>

// Only so that the definitions are exported.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include "fake_cuda/driver/functions.h"
#include "fake_cuda/fake_cuda.h"

namespace fake_cuda {

/// State that is never destroyed, as static destructors may still call the driver.
template <typename T>
T& immortal() {
  static T* const instance = new T;
  return *instance;
}

/// Thrown to end a call with an error.
struct Refusal {
  CUresult code;
};

inline void require(bool condition, CUresult code = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) {
    throw Refusal{code};
  }
}

[[gnu::format(printf, 1, 2)]] void violation(const char* format, ...);

/// The same, unless that very text is waiting to be taken.
void violation_once(const char* kind, const char* subject, const char* rest);

const Config& config();
bool ignored(Fence fence);

/// Fixes the configuration and lets calls through.
void start_driver();

/// Holds the one lock over all of the driver's state. A thread may nest them.
class Lock {
 public:
  explicit Lock(bool wanted = true);
  ~Lock();
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

  static bool held();
  static std::mutex& mutex();

 private:
  bool taken_;
};

/// Runs user code, which may not call the driver.
void run_callback(const std::function<void()>& callback);

#define FAKE_CUDA_NAME(name, first, end) std::string_view(#name),
inline constexpr std::array kCallNames{FAKE_CUDA_FUNCTIONS(FAKE_CUDA_NAME)};
#undef FAKE_CUDA_NAME

/// A function's place in kCallNames. A name that is not there does not compile.
struct CallId {
  // NOLINTNEXTLINE(google-explicit-constructor): written as the name itself.
  consteval CallId(const char* name) {
    while (kCallNames.at(index) != name) {
      ++index;
    }
  }
  size_t index = 0;
};

enum class Path : uint8_t {
  Host,  // touches only the thread's own state: no lock, and no sticky error
  Hot,   // as Locked, but with no lock in concurrent mode while nothing captures
  Locked,
};

bool needs_lock(Path path);

/// Refuses if the driver is not usable by a call of this kind.
void require_usable(Path path);

/// Counts the call, and refuses if it must fail.
void admit(CallId id, Path path);

/// A name's place in kCallNames, or kAnyCall for null. Aborts if there is no such call.
size_t index_of(const char* name);
inline constexpr size_t kAnyCall = kCallNames.size();

/// Reports a violation if the library holds a lock under which it may not make this call.
void check_library_locks(CallId id);

/// Waits here if a `Hold` has chosen this thread, call and moment.
void wait_if_held(CallId id, Hold::Moment moment);

template <typename Body>
CUresult enter(Path path, const Body& body) {
  const Lock lock(needs_lock(path));
  try {
    body();
    return CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    return refusal.code;
  }
}

template <typename Body>
CUresult call(CallId id, Path path, const Body& body) {
  check_library_locks(id);
  wait_if_held(id, Hold::Moment::Before);
  const CUresult result = enter(path, [&] {
    admit(id, path);
    body();
  });
  wait_if_held(id, Hold::Moment::After);
  return result;
}

/// The live counts, which each part keeps up under the lock.
inline Resources& live() { return immortal<Resources>(); }

}  // namespace fake_cuda
