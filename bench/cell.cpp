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

// A descriptor of its own, because a peer may write to standard output. It carries a cell's
// number, a name and a value on each line, or the cause of a failure.
constexpr int kAnswerDescriptor = 3;

pid_t spawn(std::span<const Cell> cells, const Options& options, int answer) {
  std::vector<std::string> words = {
      std::filesystem::read_symlink("/proc/self/exe"),
      options.device.is_cpu() ? "--device=cpu" : "--device=cuda",
      "--duration=" + std::to_string(options.duration_seconds),
      "--shrink=" + std::to_string(options.shrink),
      "--cell-suite=" + cells.front().suite,
      "--cell-contender=" + cells.front().contender,
  };
  if (!options.baseline.empty()) {
    words.push_back("--baseline=" + options.baseline);
    words.push_back("--loads=" + std::to_string(options.loads));
  }
  for (const Cell& cell : cells) {
    words.push_back("--cell-workload=" + cell.workload);
  }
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

/// Empty if the process ended well.
std::string failure_of(const std::optional<std::string>& answer, int status) {
  if (!answer) {
    return "timed out";
  }
  if (WIFSIGNALED(status)) {
    return "killed by signal " + std::to_string(WTERMSIG(status));
  }
  if (answer->empty()) {
    return "ended with no figures";
  }
  return WEXITSTATUS(status) != 0 ? *answer : "";
}

void parse_figures(const std::string& text, std::vector<Outcome>& outcomes) {
  std::istringstream lines(text);
  size_t cell = 0;
  for (std::string name, value; lines >> cell >> name >> value;) {
    outcomes.at(cell).figures[name] = std::stod(value);
  }
}

}  // namespace

std::vector<Outcome> run_in_new_process(std::span<const Cell> cells, const Options& options) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a pipe");
  }
  const pid_t child = spawn(cells, options, ends[1]);
  close(ends[1]);
  const std::optional<std::string> answer =
      read_to_end(ends[0], options.timeout_seconds * static_cast<double>(cells.size()));
  close(ends[0]);
  if (!answer) {
    kill(child, SIGKILL);
  }
  int status = 0;
  waitpid(child, &status, 0);

  const std::string failure = failure_of(answer, status);
  std::vector<Outcome> outcomes;
  for (const Cell& cell : cells) {
    outcomes.push_back({cell, {}, failure});
  }
  if (failure.empty()) {
    parse_figures(*answer, outcomes);
  }
  return outcomes;
}

void answer_and_exit(std::span<const std::string> workloads,
                     const std::function<Figures(const std::string&)>& measure) {
  // Teardown is skipped: it is slow, and the figures do not depend on it.
  try {
    std::vector<Figures> cells;
    for (const std::string& workload : workloads) {
      cells.push_back(measure(workload));
    }
    for (size_t cell = 0; cell < cells.size(); ++cell) {
      for (const auto& [name, value] : cells[cell]) {
        dprintf(kAnswerDescriptor, "%zu %s %.17g\n", cell, name.c_str(), value);
      }
    }
    std::_Exit(EXIT_SUCCESS);
  } catch (const std::exception& error) {
    dprintf(kAnswerDescriptor, "%s", error.what());
    std::_Exit(EXIT_FAILURE);
  }
}

}  // namespace millpond::bench
