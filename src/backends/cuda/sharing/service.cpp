#include "backends/cuda/sharing/service.h"

#include <cstdio>
#include <cstdlib>
#include <memory>

#include "backends/cuda/driver.h"
#include "core/failure.h"
#include "core/locks.h"
#include "core/quiet_thread.h"

namespace millpond::cuda::sharing {
namespace {

constinit std::atomic<bool> has_begun_to_exit{false};
constinit std::atomic<int> services_at_work{0};

// Only for a while, as a service may be waiting for a lock that the exiting thread holds.
void wait_for_services() {
  constexpr int kMostMilliseconds = 2000;
  has_begun_to_exit = true;
  for (int waited = 0; waited < kMostMilliseconds && services_at_work != 0 &&
                       health().load() != backend::Health::kForked;
       ++waited) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

Error start_service(std::function<void()> body) {
  // CUDA has started by now, so this runs before its handlers.
  [[maybe_unused]] static const int is_registered = std::atexit(wait_for_services);
  using Body = std::function<void()>;
  auto owned = std::make_unique<Body>(std::move(body));
  const auto run = [](void* argument) -> void* {
    (*std::unique_ptr<Body>(static_cast<Body*>(argument)))();
    return nullptr;
  };
  if (pthread_t thread{}; !start_quiet_thread(thread, "millpond-share", run, owned.get())) {
    return fail(Error::Internal, "cannot start a thread");
  }
  std::ignore = owned.release();
  return Error::Ok;
}

Error unless_exiting(const std::function<Error()>& body) noexcept {
  ++services_at_work;
  const Error error =
      has_begun_to_exit ? fail(Error::NotFound, "it is exiting") : catch_host_exhaustion(body);
  --services_at_work;
  return error;
}

void serve_requests(Socket& socket,
                    const std::function<Error(Parcel& request, Parcel& reply)>& answer) noexcept {
  const auto serve_one = [&] {
    Result<Parcel> request = socket.receive(Socket::kForEver);
    MILLPOND_TRY(request.error());
    Parcel reply{.message = {.number = request->message.number}};
    if (unless_exiting([&] { return answer(*request, reply); }) != Error::Ok) {
      reply.descriptors.clear();
      reply.message.kind = Message::Kind::kRefused;
      std::snprintf(reply.message.reason.data(), reply.message.reason.size(), "%s",
                    last_error_message());
    }
    return socket.send(reply);
  };
  // After any other failure the other side times out, and what it has mapped must stay known.
  for (Error error = Error::Ok; error != Error::NotFound;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(error != Error::Ok ? 10 : 0));
    error = catch_host_exhaustion(serve_one);
  }
}

}  // namespace millpond::cuda::sharing
