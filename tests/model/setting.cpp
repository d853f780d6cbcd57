#include "model/setting.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace millpond::model {
namespace {

constexpr int kBrokenPromise = 3;
constexpr unsigned kSecondsToHang = 120;

void apply(const Setting& setting) {
  using Mode = Setting::Mode;
  fake_cuda::Config config;
  config.device_count = setting.devices;
  config.device_bytes = setting.device_bytes;
  config.virtual_memory = setting.mode != Mode::NoVirtualMemory;
  if (setting.mode == Mode::NoLargeReservation) {
    config.largest_reservation = setting.device_bytes / 2;
  }
  fake_cuda::configure(config);
  for (const char* variable : {"MILLPOND_LIMIT", "MILLPOND_VIRTUAL_MEMORY", "MILLPOND_DEBUG"}) {
    unsetenv(variable);
  }
  // The least there can be, so that short copies wrap around it.
  setenv("MILLPOND_STAGING", "2MiB", 1);
  if (setting.mode == Mode::Debug || setting.mode == Mode::DebugExact) {
    setenv("MILLPOND_DEBUG", setting.mode == Mode::Debug ? "1" : "exact", 1);
  }
}

[[noreturn]] void be_child(const Setting& setting, const std::function<std::string()>& body,
                           int output) {
  alarm(kSecondsToHang);
  apply(setting);
  try {
    dprintf(output, "%s", body().c_str());
  } catch (const Failure& failure) {
    dprintf(output, "%s", failure.text.c_str());
    _exit(kBrokenPromise);
  }
  // A full exit, so that LeakSanitizer looks.
  std::exit(0);
}

}  // namespace

Verdict run_isolated(const Setting& setting, const std::function<std::string()>& body) {
  std::array<int, 2> ends{};
  std::fflush(nullptr);
  const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
  if (child < 0) {
    return {"no child process could be started", ""};
  }
  if (child == 0) {
    be_child(setting, body, ends[1]);
  }
  close(ends[1]);
  std::string text;
  std::array<char, 4096> chunk{};
  for (ssize_t got = 0; (got = read(ends[0], chunk.data(), chunk.size())) > 0;) {
    text.append(chunk.data(), static_cast<size_t>(got));
  }
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFEXITED(status) && WEXITSTATUS(status) == kBrokenPromise) {
    return {text, ""};
  }
  return {status == 0 ? "" : "the child ended with wait status " + std::to_string(status), text};
}

void run_to_end(Program& program, const std::function<void()>& actions) {
  try {
    program.start();
    // A driver that failed to open stays closed.
    if (program.device_count != 0) {
      actions();
      program.finish();
    }
    require(program.device_count != 0 || program.library.struck() != nullptr, "there is a device");
  } catch (Failure& failure) {
    failure.text += "\nafter these actions, in which s0 is no stream:\n" + program.history;
    throw;
  }
}

}  // namespace millpond::model
