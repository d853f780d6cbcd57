#pragma once

#include "fake_cuda/driver/capture.h"
#include "fake_cuda/driver/handle_table.h"
#include "fake_cuda/driver/oracle.h"

namespace fake_cuda {

enum class StreamKind : uint8_t { Legacy, Blocking, NonBlocking };

struct Stream : Object {
  using Handle = CUstream;
  static constexpr std::string_view kKind = "stream";

  /// Runs or captures the work.
  void enqueue(const Work& work);

  /// The implicit waits between the legacy stream and blocking ones; due before each operation.
  void order_against_legacy();

  Relaxed<int> device;
  Relaxed<uint64_t> id;

  // The rest is under the lock.
  StreamKind kind = StreamKind::NonBlocking;
  Timeline timeline = 0;
  Marker tail;
  /// Where the stream is in a capture, if it is in one.
  CapturePlace captured;
  size_t branch = 0;
};

/// Also resolves the default streams, which belong to the current context.
Stream& find_stream(CUstream handle);

/// After all the work ever queued on the device. Refuses if any of its streams is capturing.
Marker all_work(int device);

}  // namespace fake_cuda
