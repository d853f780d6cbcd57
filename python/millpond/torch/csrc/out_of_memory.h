#pragma once

#include <c10/cuda/CUDACachingAllocator.h>

#include "books.h"
#include "history.h"

namespace millpond::torch {

using c10::cuda::CUDACachingAllocator::OutOfMemoryObserver;

/// Tells of a refused request in every way that PyTorch does. Thread-safe.
class OutOfMemory {
 public:
  OutOfMemory(Books& books, History& history) : books_(books), history_(history) {}

  void add_observer(OutOfMemoryObserver observer);

  /// Throws c10::OutOfMemoryError. The pool's refusal is the thread's last failure.
  [[noreturn]] void raise(const Block& block);

 private:
  std::vector<OutOfMemoryObserver> observers();

  Books& books_;
  History& history_;
  Mutex mutex_{LockRank::kLastMutex};
  std::vector<OutOfMemoryObserver> observers_ MILLPOND_GUARDED_BY(mutex_);
};

}  // namespace millpond::torch
