#include "suites/sharing.h"

#include <millpond/shared_buffer.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cstdio>
#include <cstring>

#include "core/descriptor.h"
#include "millpond_contenders.h"
#include "rig.h"
#include "stopwatch.h"
#include "suites/suite.h"

namespace millpond::bench {
namespace {

constexpr size_t kWorkers = 3;
constexpr uint64_t kMark = 0x9E3779B97F4A7C15;

using Descriptors = std::array<int, 2>;

void require(bool condition, const char* failure) {
  if (!condition) {
    throw std::runtime_error(failure);
  }
}

/// One byte, with room for the descriptors of one export.
struct Message {
  char byte = 0;
  iovec text{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(Descriptors))> control{};
  msghdr header{nullptr, 0, &text, 1, control.data(), control.size(), 0};

  cmsghdr* rights() { return reinterpret_cast<cmsghdr*>(control.data()); }
};

void send_descriptors(const Descriptor& socket, const std::vector<int>& descriptors) {
  Message message;
  message.rights()->cmsg_len = CMSG_LEN(sizeof(Descriptors));
  message.rights()->cmsg_level = SOL_SOCKET;
  message.rights()->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(message.rights()), descriptors.data(), sizeof(Descriptors));
  require(sendmsg(socket.get(), &message.header, MSG_NOSIGNAL) == 1, "a worker has gone");
}

Descriptors receive_descriptors(const Descriptor& socket) {
  Message message;
  require(recvmsg(socket.get(), &message.header, 0) == 1, "the exporter has gone");
  Descriptors descriptors{};
  std::memcpy(descriptors.data(), CMSG_DATA(message.rights()), sizeof descriptors);
  return descriptors;
}

void say_ready(const Descriptor& socket) {
  require(send(socket.get(), "", 1, MSG_NOSIGNAL) == 1, "the exporter has gone");
}

bool hear(const Descriptor& socket) {
  char byte = 0;
  return read(socket.get(), &byte, 1) == 1;
}

void* last_word(const SharedBuffer& buffer) {
  return static_cast<std::byte*>(buffer.data()) + buffer.size() - sizeof kMark;
}

[[noreturn]] void work(Device device, const Descriptor& socket) {
  try {
    const Rig rig(device, 1);
    say_ready(socket);
    const SharedBuffer view =
        value_of(SharedBuffer::import_descriptors(receive_descriptors(socket)));
    uint64_t word = 0;
    rig.copy(&word, last_word(view), sizeof word);
    require(word == kMark, "a worker sees other bytes");
    say_ready(socket);
    hear(socket);
    std::_Exit(EXIT_SUCCESS);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    std::_Exit(EXIT_FAILURE);
  }
}

/// Each worker ends when its socket is closed.
std::vector<Descriptor> start_workers(Device device) {
  std::vector<Descriptor> sockets;
  while (sockets.size() < kWorkers) {
    Descriptors ends{};
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "cannot make a socket");
    sockets.emplace_back(ends[0]);
    const Descriptor theirs(ends[1]);
    const pid_t child = fork();
    require(child >= 0, "cannot start a worker");
    if (child == 0) {
      sockets.clear();
      work(device, theirs);
    }
  }
  return sockets;
}

}  // namespace

Figures measure_sharing(Device device, size_t bytes) {
  std::vector<Descriptor> workers = start_workers(device);
  const Rig rig(device, 1);
  for (const Descriptor& worker : workers) {
    require(hear(worker), "a worker could not start");
  }
  const size_t free_with_contexts = rig.free_bytes();

  const SharedBuffer buffer = value_of(SharedBuffer::create(bytes, device));
  rig.copy(last_word(buffer), &kMark, sizeof kMark);
  const std::vector<int> descriptors = value_of(buffer.export_descriptors(Access::ReadOnly));
  const Stopwatch watch;
  for (const Descriptor& worker : workers) {
    send_descriptors(worker, descriptors);
    require(hear(worker), "a worker could not import");
  }
  Figures figures = {{"import_ms", watch.seconds() * 1e3 / kWorkers}};
  if (!device.is_cpu()) {
    figures["copies"] = ratio(free_with_contexts - rig.free_bytes(), bytes);
  }
  workers.clear();
  while (wait(nullptr) > 0) {
  }
  return figures;
}

}  // namespace millpond::bench
