#pragma once

#include <pthread.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <ctime>

namespace millpond {

/// For its scope, a write on this thread to a closed pipe or past `ulimit -f` only fails. The
/// signal that it raises would end the program, which did not make the write.
class QuietWrites {
 public:
  QuietWrites() noexcept {
    sigset_t blocked;
    sigemptyset(&blocked);
    for (const int signal : kSignals) {
      sigaddset(&blocked, signal);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &earlier_mask_);
    sigpending(&earlier_pending_);
  }

  ~QuietWrites() {
    const int cause = errno;
    for (const int signal : kSignals) {
      if (sigismember(&earlier_pending_, signal) == 0) {
        sigset_t raised;
        sigemptyset(&raised);
        sigaddset(&raised, signal);
        const timespec no_wait{};
        sigtimedwait(&raised, nullptr, &no_wait);
      }
    }
    pthread_sigmask(SIG_SETMASK, &earlier_mask_, nullptr);
    errno = cause;
  }

  QuietWrites(const QuietWrites&) = delete;
  QuietWrites& operator=(const QuietWrites&) = delete;

 private:
  static constexpr std::array kSignals{SIGPIPE, SIGXFSZ};

  sigset_t earlier_mask_{};
  sigset_t earlier_pending_{};
};

}  // namespace millpond
