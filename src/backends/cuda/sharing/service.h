#pragma once

#include <millpond/error.h>

#include <functional>

#include "backends/cuda/sharing/socket.h"

namespace millpond::cuda::sharing {

/// Runs `body` on a thread of its own, which nothing waits for. Throws std::bad_alloc.
Error start_service(std::function<void()> body);

/// For such a thread's calls of the driver, which must not meet the driver's own end. Does nothing
/// once the process is exiting; until then, the exit waits for it.
Error unless_exiting(const std::function<Error()>& body) noexcept;

/// Answers each request with `answer`, or with the reason of its failure, until the other side
/// ends.
void serve_requests(Socket& socket,
                    const std::function<Error(Parcel& request, Parcel& reply)>& answer) noexcept;

}  // namespace millpond::cuda::sharing
