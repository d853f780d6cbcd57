#pragma once

#include <millpond/device.h>
#include <millpond/stream.h>

#include <chrono>
#include <cstdint>
#include <string>

namespace millpond::test {

/// What the tests ask of a device, apart from its memory. Each test program links one backend: the
/// CPU, the fake driver or a GPU. Every call is thread-safe.
class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual Device device() const = 0;

  /// Makes the device the calling thread's current one.
  virtual void enter_thread() {}

  /// A stream that is not ordered with the legacy one.
  virtual CUstream_st* create_stream() = 0;
  /// Does not wait for the stream's work.
  virtual void destroy_stream(Stream stream) = 0;
  /// Puts later work on `second` after the work now on `first`.
  virtual void order(Stream /*first*/, Stream /*second*/) {}
  virtual void synchronize(Stream /*stream*/) {}
  virtual void synchronize_device() {}

  /// Queues a kernel that writes `value` over a range.
  virtual void fill(Stream stream, void* start, size_t bytes, uint8_t value) = 0;
  /// Queues a kernel that raises a fault unless the range is as `fill` left it.
  virtual void check(Stream stream, const void* start, size_t bytes, uint8_t value) = 0;
  /// Makes later work on `stream` late, so that whatever fails to wait for it overtakes it.
  virtual void delay(Stream /*stream*/, std::chrono::microseconds /*time*/) {}
  /// Holds back later work on `stream` until the gate opens. A wait for that work is a fault.
  virtual uint64_t close_gate(Stream /*stream*/) { return 0; }
  virtual void open_gate(uint64_t /*gate*/) {}

  /// Says that the host is about to write pinned memory.
  virtual void note_host_write(void* /*start*/, size_t /*bytes*/) {}
  /// Every driver call so far, on the backend that can count them.
  virtual uint64_t driver_calls() { return 0; }
  /// Waits for all work, then returns and forgets what has gone wrong, or "".
  virtual std::string take_faults() = 0;
};

/// Why this program's backend cannot run here, or "".
std::string why_backend_is_missing();

/// Starts on the first call, and is never destroyed.
Backend& backend();

}  // namespace millpond::test
