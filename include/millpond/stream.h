#pragma once

#include <cstdint>

struct CUstream_st;

// What a null stream means is a setting of the caller's translation unit. The tag gives each
// meaning its own symbol, so that the linker cannot swap one for the other.
#if defined(CUDA_API_PER_THREAD_DEFAULT_STREAM)
#define MILLPOND_DETAIL_NULL_STREAM 0x2
#define MILLPOND_DETAIL_STREAM_ABI __attribute__((abi_tag("per_thread")))
#else
#define MILLPOND_DETAIL_NULL_STREAM 0x1
#define MILLPOND_DETAIL_STREAM_ABI
#endif

namespace millpond {

/// A borrowed stream handle; a `cudaStream_t` or `CUstream` converts to it. The stream need only be
/// alive during the call that it is passed to, unless that call says otherwise.
///
/// Null becomes the legacy or the per-thread default stream, as it does for CUDA calls in the same
/// source file. A default stream is that of the current context if that is on the device named in
/// the call, and otherwise of that device's primary context. The CPU device has no queued work, and
/// never looks behind a handle.
class Stream final {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): stands in for CUDA's handle.
  MILLPOND_DETAIL_STREAM_ABI Stream(CUstream_st* handle = nullptr)
      : handle_(handle != nullptr
                    ? handle
                    : reinterpret_cast<CUstream_st*>(uintptr_t{MILLPOND_DETAIL_NULL_STREAM})) {}

  /// Never null.
  [[nodiscard]] CUstream_st* handle() const { return handle_; }

 private:
  CUstream_st* handle_;
};

}  // namespace millpond
