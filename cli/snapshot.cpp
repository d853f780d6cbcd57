#include "cli/snapshot.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <system_error>

#include "cli/command_error.h"
#include "core/descriptor.h"
#include "formats/input_error.h"

namespace millpond::cli {
namespace {

/// The interpreter, which python/millpond/_command.py names.
char* python() { return std::getenv("_MILLPOND_PYTHON"); }  // NOLINT(concurrency-mt-unsafe)

void require_success(int code) {
  if (code != 0) {
    throw std::system_error(code, std::generic_category(), "cannot start the snapshot's converter");
  }
}

pid_t start_converter(int input_and_output) {
  // With -c, a folder named millpond where the user stands would hide the package.
  std::string code =
      "import sys; sys.path[:] = filter(None, sys.path); "
      "from millpond._convert_command import serve; serve()";
  std::string flag = "-c";
  const std::array<char*, 4> arguments{python(), flag.data(), code.data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input_and_output, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, input_and_output, STDOUT_FILENO);
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, the child leaves no status.
  pid_t child = 0;
  const int error = posix_spawn(&child, python(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  require_success(error);
  return child;
}

// The converter reads all before it writes. If it ends early, its status says why.
std::string exchange(int socket, std::string_view bytes) {
  for (ssize_t sent = 0; !bytes.empty() && sent >= 0;
       sent = send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL)) {
    bytes.remove_prefix(static_cast<size_t>(sent));
  }
  shutdown(socket, SHUT_WR);
  std::string answer;
  std::array<char, size_t{1} << 16> chunk{};
  for (ssize_t count = 0; (count = read(socket, chunk.data(), chunk.size())) > 0;) {
    answer.append(chunk.data(), static_cast<size_t>(count));
  }
  return answer;
}

}  // namespace

bool has_python_package() { return python() != nullptr; }

bool is_snapshot(std::string_view bytes) {
  return bytes.size() > 1 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5;
}

std::string trace_of_snapshot(std::string_view bytes) {
  if (!has_python_package()) {
    throw formats::InputError(
        std::string("this is a pickle, as PyTorch's snapshots are, and must first be converted. ") +
        kHowToGetConvert);
  }
  std::array<int, 2> ends{};
  require_success(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? 0 : errno);
  const Descriptor ours(ends[0]);
  const pid_t child = start_converter(Descriptor(ends[1]).get());
  std::string answer = exchange(ours.get(), bytes);
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFEXITED(status) && WEXITSTATUS(status) == static_cast<int>(ExitStatus::BadInput)) {
    throw formats::InputError(answer);
  }
  if (status != 0) {
    throw CommandError(ExitStatus::CannotBeDone, "the snapshot's converter did not finish");
  }
  return answer;
}

}  // namespace millpond::cli
