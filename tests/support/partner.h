#pragma once

#include <fcntl.h>
#include <grp.h>
#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <array>
#include <future>

#include "core/descriptor.h"
#include "support/child_process.h"

namespace millpond::test {

inline constexpr const char* kSocketVariable = "MILLPOND_TEST_SOCKET";

/// This test again in a new program, which has the other end of a socket.
class Partner {
 public:
  explicit Partner(const std::string& variables = "") {
    std::array<int, 2> ends{};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), 0);
    socket_ = Descriptor(ends[0]);
    fcntl(ends[1], F_SETFD, 0);
    outcome_ = std::async(std::launch::async, [variables, number = ends[1]] {
      const Descriptor theirs(number);
      return rerun(variables + ' ' + kSocketVariable + '=' + std::to_string(number));
    });
  }

  [[nodiscard]] int socket() const { return socket_.get(); }

  /// Closes the socket, and waits for it.
  ChildOutcome finish() {
    socket_ = Descriptor();
    return outcome_.get();
  }
  void expect_end(int status) {
    const ChildOutcome outcome = finish();
    EXPECT_EQ(outcome.status, status);
    EXPECT_EQ(outcome.output, "");
  }

 private:
  std::future<ChildOutcome> outcome_;
  Descriptor socket_;
};

inline int socket_to_parent() { return std::stoi(std::getenv(kSocketVariable)); }

inline void drop_privileges() {
  constexpr uid_t kNobody = 65534;
  // A user namespace may have no other user.
  if (geteuid() == 0 && setgid(kNobody) == 0) {
    (void)setgroups(0, nullptr);
    EXPECT_EQ(setuid(kNobody), 0);
    // LeakSanitizer needs this back.
    prctl(PR_SET_DUMPABLE, 1);
  }
}

template <typename Value>
void tell(int socket, const Value& value) {
  EXPECT_EQ(send(socket, &value, sizeof(value), MSG_NOSIGNAL), sizeof(value));
}

/// Zero if the other side has closed its end.
template <typename Value>
Value hear(int socket) {
  Value value{};
  recv(socket, &value, sizeof(value), MSG_WAITALL);
  return value;
}

}  // namespace millpond::test
