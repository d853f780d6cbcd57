#include "cell.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <sstream>
#include <system_error>

#include "stopwatch.h"

namespace millpond::bench {
namespace {

// A descriptor of its own, because a peer may write to standard output. It carries a name and a
// value on each line, or the cause of a failure.
constexpr int kAnswerDescriptor = 3;

pid_t spawn(const Cell& cell, const Options& options, int answer) {
  std::vector<std::string> words = {
      std::filesystem::read_symlink("/proc/self/exe"),
      options.device.is_cpu() ? "--device=cpu" : "--device=cuda",
      "--duration=" + std::to_string(options.duration_seconds),
      "--shrink=" + std::to_string(options.shrink),
      "--cell-suite=" + cell.suite,
      "--cell-workload=" + cell.workload,
      "--cell-contender=" + cell.contender,
  };
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) {
    arguments[i] = words[i].data();
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, answer, kAnswerDescriptor);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  const int error =
      posix_spawn(&child, words[0].c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw std::system_error(error, std::generic_category(), "cannot run " + words[0]);
  }
  return child;
}

/// Empty if the writer is still there after `seconds`.
std::optional<std::string> read_to_end(int descriptor, double seconds) {
  const Stopwatch watch;
  std::string text;
  while (watch.seconds() < seconds) {
    pollfd readable{.fd = descriptor, .events = POLLIN, .revents = 0};
    if (poll(&readable, 1, /*milliseconds=*/100) > 0) {
      std::array<char, 4096> buffer{};
      const ssize_t count = read(descriptor, buffer.data(), buffer.size());
      if (count <= 0) {
        return text;
      }
      text.append(buffer.data(), static_cast<size_t>(count));
    }
  }
  return std::nullopt;
}

Figures parse_figures(const std::string& text) {
  Figures figures;
  std::istringstream lines(text);
  for (std::string name, value; lines >> name >> value;) {
    figures[name] = std::stod(value);
  }
  return figures;
}

}  // namespace

Outcome run_in_new_process(const Cell& cell, const Options& options) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a pipe");
  }
  const pid_t child = spawn(cell, options, ends[1]);
  close(ends[1]);
  const std::optional<std::string> answer = read_to_end(ends[0], options.timeout_seconds);
  close(ends[0]);
  if (!answer) {
    kill(child, SIGKILL);
  }
  int status = 0;
  waitpid(child, &status, 0);

  if (!answer) {
    return {cell, {}, "timed out"};
  }
  if (WIFSIGNALED(status)) {
    return {cell, {}, "killed by signal " + std::to_string(WTERMSIG(status))};
  }
  if (WEXITSTATUS(status) != 0 || answer->empty()) {
    return {cell, {}, answer->empty() ? "ended with no figures" : *answer};
  }
  return {cell, parse_figures(*answer), ""};
}

void answer_and_exit(const std::function<Figures()>& measure) {
  // Teardown is skipped: it is slow, and the figures do not depend on it.
  try {
    for (const auto& [name, value] : measure()) {
      dprintf(kAnswerDescriptor, "%s %.17g\n", name.c_str(), value);
    }
    std::_Exit(EXIT_SUCCESS);
  } catch (const std::exception& error) {
    dprintf(kAnswerDescriptor, "%s", error.what());
    std::_Exit(EXIT_FAILURE);
  }
}

}  // namespace millpond::bench
