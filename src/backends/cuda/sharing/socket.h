#pragma once

#include <millpond/result.h>

#include <chrono>
#include <vector>

#include "backends/cuda/sharing/protocol.h"
#include "core/descriptor.h"

namespace millpond::cuda::sharing {

/// A message with the descriptors that travel with it.
struct Parcel {
  Message message;
  std::vector<Descriptor> descriptors;
};

/// A Unix socket to a process of the same user. It has an abstract name, which leaves no file
/// behind. A forked child closes its copy, so that the other side sees this process end.
///
/// One thread uses it at a time. The end of the other side is Error::NotFound, and a time-out is
/// Error::InvalidState. Calls may throw std::bad_alloc.
class Socket {
 public:
  using Timeout = std::chrono::milliseconds;
  static constexpr Timeout kForEver{-1};

  Socket() = default;
  explicit Socket(Descriptor descriptor);
  ~Socket();
  Socket(Socket&& other) noexcept = default;
  Socket& operator=(Socket other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }

  static Result<Socket> listen(const SocketName& name);
  static Result<Socket> connect(const SocketName& name, Timeout timeout);
  /// `other` gets the second end.
  static Result<Socket> pair(Descriptor& other);
  /// Blocks.
  Result<Socket> accept();

  /// The id of the process at the other end; 0 if it is in another namespace.
  [[nodiscard]] int process() const;

  /// Does not block.
  Error send(const Parcel& parcel);
  Result<Parcel> receive(Timeout timeout);
  /// Sends a request, and waits for its reply.
  Result<Parcel> ask(Parcel request, Timeout timeout);

 private:
  Error require_same_user() const;

  Descriptor descriptor_;
  uint64_t requests_ = 0;
};

}  // namespace millpond::cuda::sharing
