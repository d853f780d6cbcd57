#include "backends/cuda/sharing/socket.h"

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstdio>
#include <cstring>

#include "core/failure.h"
#include "core/locks.h"

namespace millpond::cuda::sharing {
namespace {

constexpr int kSocketType = SOCK_SEQPACKET | SOCK_CLOEXEC;

/// Those that a forked child closes. Never destroyed.
class OpenSockets {
 public:
  static OpenSockets& get() {
    static auto* const sockets = new OpenSockets;
    return *sockets;
  }

  void add(int number) {
    const Locked locked(lock_);
    numbers_.push_back(number);
  }
  void remove(int number) {
    const Locked locked(lock_);
    std::erase(numbers_, number);
  }

 private:
  OpenSockets() {
    pthread_atfork([] { get().lock_.lock_for_fork(); }, [] { get().lock_.unlock_after_fork(); },
                   close_all);
  }

  static void close_all() MILLPOND_UNANALYSED {
    for (const int number : get().numbers_) {
      close(number);
    }
    get().numbers_.clear();
    get().lock_.unlock_after_fork();
  }

  SpinLock lock_{LockRank::kLastSpinLock};
  std::vector<int> numbers_ MILLPOND_GUARDED_BY(lock_);
};

struct AbstractAddress {
  explicit AbstractAddress(const SocketName& name) {
    char* end = stpcpy(&address.sun_path[1], "millpond-");
    for (const uint8_t byte : name) {
      end += std::snprintf(end, 3, "%02x", byte);
    }
    size = static_cast<socklen_t>(end - reinterpret_cast<char*>(&address));
  }
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t size = 0;
};

/// A message as the system calls take it.
struct Envelope {
  explicit Envelope(Message& message) : bytes{&message, sizeof(Message)} {}
  Envelope(const Envelope&) = delete;
  Envelope& operator=(const Envelope&) = delete;

  iovec bytes;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kPagesPerMessage * sizeof(int))> control{};
  msghdr header{.msg_iov = &bytes,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

ucred peer_of(int socket) {
  ucred peer{.uid = static_cast<uid_t>(-1)};
  socklen_t size = sizeof(peer);
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

Error has_gone() { return fail(Error::NotFound, "it has ended, or is another user's"); }

Error does_not_answer(Socket::Timeout timeout) {
  return fail(Error::InvalidState, "it has not answered for %.3g s",
              std::chrono::duration<double>(timeout).count());
}

Error wait_for_input(int socket, Socket::Timeout timeout) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point end = Clock::now() + timeout;
  for (;;) {
    const auto left = std::chrono::ceil<Socket::Timeout>(end - Clock::now()).count();
    pollfd wanted{.fd = socket, .events = POLLIN};
    const int ready = poll(
        &wanted, 1, timeout == Socket::kForEver ? -1 : static_cast<int>(std::max<long>(left, 0)));
    if (ready >= 0 || errno != EINTR) {
      return ready > 0 ? Error::Ok : ready == 0 ? does_not_answer(timeout) : fail_in_system("poll");
    }
  }
}

Result<Socket> adopt(int number, const char* action) {
  return number >= 0 ? Result(Socket(Descriptor(number))) : fail_in_system(action);
}

}  // namespace

Socket::Socket(Descriptor descriptor) : descriptor_(std::move(descriptor)) {
  OpenSockets::get().add(descriptor_.get());
}

Socket::~Socket() {
  if (descriptor_.is_open()) {
    OpenSockets::get().remove(descriptor_.get());
  }
}

Result<Socket> Socket::listen(const SocketName& name) {
  Result<Socket> made = adopt(socket(AF_UNIX, kSocketType, 0), "making a socket");
  const AbstractAddress address(name);
  if (made.ok() && (bind(made->descriptor_.get(), address.get(), address.size) != 0 ||
                    ::listen(made->descriptor_.get(), SOMAXCONN) != 0)) {
    return fail_in_system("listening on a socket");
  }
  return made;
}

Result<Socket> Socket::connect(const SocketName& name, Timeout timeout) {
  Result<Socket> made = adopt(socket(AF_UNIX, kSocketType, 0), "making a socket");
  MILLPOND_TRY(made.error());
  const int number = made->descriptor_.get();
  const timeval limit{.tv_sec = std::chrono::ceil<std::chrono::seconds>(timeout).count()};
  setsockopt(number, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
  const AbstractAddress address(name);
  if (TEMP_FAILURE_RETRY(::connect(number, address.get(), address.size)) != 0) {
    return errno == ECONNREFUSED
               ? fail(Error::NotFound,
                      "it has ended, or is on another machine or in another network namespace")
           : errno == EAGAIN ? does_not_answer(timeout)
                             : fail_in_system("connecting");
  }
  MILLPOND_TRY(made->require_same_user());
  return made;
}

Result<Socket> Socket::pair(Descriptor& other) {
  std::array ends{-1, -1};
  socketpair(AF_UNIX, kSocketType, 0, ends.data());
  other = Descriptor(ends[1]);
  return adopt(ends[0], "making a pair of sockets");
}

// A blocked accept would hold a descriptor's number, which the program may be about to dup2 onto.
Result<Socket> Socket::accept() {
  MILLPOND_TRY(wait_for_input(descriptor_.get(), kForEver));
  Result<Socket> made =
      adopt(accept4(descriptor_.get(), nullptr, nullptr, SOCK_CLOEXEC), "accepting");
  MILLPOND_TRY(made.ok() ? made->require_same_user() : made.error());
  return made;
}

int Socket::process() const { return peer_of(descriptor_.get()).pid; }

Error Socket::require_same_user() const {
  return peer_of(descriptor_.get()).uid == geteuid()
             ? Error::Ok
             : fail(Error::InvalidArgument, "it is another user's");
}

Error Socket::send(const Parcel& parcel) {
  Message message = parcel.message;
  Envelope envelope(message);
  const size_t bytes = parcel.descriptors.size() * sizeof(int);
  cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  *rights = {.cmsg_len = CMSG_LEN(bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  for (size_t index = 0; index < parcel.descriptors.size(); ++index) {
    const int number = parcel.descriptors[index].get();
    std::memcpy(CMSG_DATA(rights) + index * sizeof(int), &number, sizeof(int));
  }
  envelope.header.msg_controllen = bytes != 0 ? CMSG_SPACE(bytes) : 0;
  if (sendmsg(descriptor_.get(), &envelope.header, MSG_NOSIGNAL | MSG_DONTWAIT) >= 0) {
    return Error::Ok;
  }
  return errno == EPIPE || errno == ECONNRESET ? has_gone() : fail_in_system("sending");
}

Result<Parcel> Socket::receive(Timeout timeout) {
  MILLPOND_TRY(wait_for_input(descriptor_.get(), timeout));
  Parcel parcel;
  parcel.descriptors.reserve(kPagesPerMessage);
  Envelope envelope(parcel.message);
  const ssize_t size =
      recvmsg(descriptor_.get(), &envelope.header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
  if (size < 0) {
    return errno == ECONNRESET ? has_gone() : fail_in_system("receiving");
  }
  cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  const bool has_rights = rights != nullptr && rights->cmsg_type == SCM_RIGHTS;
  for (size_t at = 0; has_rights && CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(rights) + at, sizeof(int));
    parcel.descriptors.emplace_back(number);
  }
  if ((envelope.header.msg_flags & MSG_CTRUNC) != 0) {
    return fail(Error::Internal, "this process has too many open files");
  }
  parcel.message.reason.back() = '\0';
  return size == sizeof(Message) ? Result(std::move(parcel)) : has_gone();
}

Result<Parcel> Socket::ask(Parcel request, Timeout timeout) {
  request.message.number = ++requests_;
  MILLPOND_TRY(send(request));
  request.descriptors.clear();
  for (;;) {
    Result<Parcel> reply = receive(timeout);
    if (!reply.ok() || reply->message.number == requests_) {
      return reply;
    }
  }
}

}  // namespace millpond::cuda::sharing
