#include "cli/plan/watcher.h"

#include <sys/time.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <string_view>

#include "core/sizes.h"

namespace millpond::cli {
namespace {

/// In milliseconds; 0 until then.
std::atomic<int64_t> first_interrupt = 0;
static_assert(std::atomic<int64_t>::is_always_lock_free, "a signal handler writes it");

/// Until then Ctrl-C has no plan to end the search with.
std::atomic<bool> has_plan = false;

/// How long Ctrl-C waits for the first plan.
constexpr suseconds_t kGraceMicroseconds = 150'000;

void die_of_interrupt() {
  std::signal(SIGINT, SIG_DFL);
  std::raise(SIGINT);
}

void on_end_of_grace(int /*signal*/) {
  if (!has_plan) {
    constexpr std::string_view kMessage = "millpond: interrupted before there was any plan\n";
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
    die_of_interrupt();
  }
}

void handle(int signal, void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(signal, &action, nullptr);
}

// Wrappers such as `timeout` pass one Ctrl-C on twice, so a prompt repeat does not count.
void on_interrupt(int /*signal*/) {
  timespec clock{};
  clock_gettime(CLOCK_MONOTONIC, &clock);
  const int64_t now = clock.tv_sec * 1000 + clock.tv_nsec / 1'000'000 + 1;
  if (int64_t first = 0; first_interrupt.compare_exchange_strong(first, now)) {
    handle(SIGALRM, on_end_of_grace);
    const itimerval grace{.it_value = {.tv_usec = kGraceMicroseconds}};
    setitimer(ITIMER_REAL, &grace, nullptr);
  } else if (now - first >= 1000) {
    die_of_interrupt();
  }
}

constexpr int kLineWidth = 79;

void show(const PlanProblem& problem, const PlanProgress& progress) {
  std::array<char, kLineWidth + 1> line{};
  const char* const memory = problem.memories[progress.memory].name.c_str();
  if (progress.arena_bytes == 0) {
    std::snprintf(line.data(), line.size(), "%5.1f s  looking for a plan", progress.seconds);
  } else {
    std::snprintf(line.data(), line.size(), "%5.1f s  %.12s %.12s, at most %.12s over the smallest",
                  progress.seconds, *memory != '\0' ? memory : "arena",
                  SizeText(progress.arena_bytes).c_str(),
                  SizeText(excess(progress.arena_bytes, progress.lower_bound_bytes)).c_str());
  }
  std::fprintf(stderr, "\r%-*s", kLineWidth - 2, line.data());  // Room for an echoed "^C".
}

}  // namespace

Result<Plan> plan_and_watch(const PlanProblem& problem, PlanOptions options) {
  handle(SIGINT, on_interrupt);

  const bool on_terminal = isatty(STDERR_FILENO) != 0;
  options.progress = [&](const PlanProgress& progress) {
    has_plan = true;
    if (on_terminal) {
      show(problem, progress);
    }
    return !was_interrupted();
  };
  Result<Plan> plan = plan_memory(problem, options);
  has_plan = true;
  if (on_terminal) {
    std::fprintf(stderr, "\r%*s\r", kLineWidth, "");
  }
  return plan;
}

bool was_interrupted() { return first_interrupt != 0; }

}  // namespace millpond::cli
