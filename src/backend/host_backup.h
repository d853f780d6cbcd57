#pragma once

#include <millpond/result.h>

#include <memory>

#include "core/range.h"

namespace millpond::backend {

/// Copies that are ordered with no other work. It has one user at a time.
class CopyQueue {
 public:
  virtual ~CopyQueue() = default;

  /// In either direction.
  virtual Error add(Address to, Address from, size_t size) = 0;
  /// Blocks until the copies have ended.
  virtual Error wait() = 0;

  static constexpr size_t kMarks = 8;
  /// Sets one of the marks after the copies so far.
  virtual Error set_mark(size_t /*mark*/) { return Error::Ok; }
  /// Blocks at least until the copies before it have ended.
  virtual Error wait_for_mark(size_t /*mark*/) { return wait(); }
};

/// The seam through which a sleeping heap keeps its contents in host memory. Thread-safe.
class HostBackup {
 public:
  virtual ~HostBackup() = default;

  virtual Result<Address> allocate(size_t size) = 0;
  virtual void deallocate(Range range) = 0;
  /// Whether host memory is so slow to get and give back that it should outlast a wake.
  [[nodiscard]] virtual bool is_slow_to_allocate() const = 0;

  /// Throws std::bad_alloc.
  virtual std::unique_ptr<CopyQueue> make_queue() = 0;
};

}  // namespace millpond::backend
