#pragma once

#include <pthread.h>

#include <csignal>

namespace millpond {

/// Starts a detached thread that takes no signal, as the program's are for its own threads.
inline bool start_quiet_thread(pthread_t& thread, const char* name, void* (*body)(void*),
                               void* argument) noexcept {
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  for (const int fault : {SIGSEGV, SIGBUS}) {
    sigdelset(&all, fault);
  }
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const bool started = pthread_create(&thread, nullptr, body, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (started) {
    pthread_setname_np(thread, name);
    pthread_detach(thread);
  }
  return started;
}

}  // namespace millpond
