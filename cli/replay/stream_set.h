#pragma once

#include <millpond/device.h>
#include <millpond/stream.h>

#include <cstddef>
#include <memory>

namespace millpond::cli {

/// Owns the streams that stand for those of a trace. Failures throw CommandError.
class StreamSet {
 public:
  /// The library has already accepted `device`.
  static std::unique_ptr<StreamSet> create(Device device, size_t count);

  virtual ~StreamSet() = default;

  [[nodiscard]] virtual Stream at(size_t index) = 0;
  /// Makes later work on stream `second` wait for the work now on stream `first`.
  virtual void order(size_t first, size_t second) = 0;
  /// Blocks until all of the streams are idle.
  virtual void synchronize() = 0;

 private:
  static std::unique_ptr<StreamSet> create_cuda(DeviceIndex index, size_t count);
};

}  // namespace millpond::cli
