#include <sched.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "core/cores.h"
#include "support/child_process.h"
#include "support/transfers.h"

namespace millpond::test {
namespace {

struct Worker {
  pid_t id = 0;
  bool asleep = false;
};

std::vector<Worker> workers() {
  std::vector<Worker> found;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    pid_t id = 0;
    std::string name;
    char state = 0;
    std::ifstream(task.path() / "stat") >> id >> name >> state;
    if (name == "(millpond-copy)") {
      found.push_back({id, state == 'S'});
    }
  }
  return found;
}

/// Whether `condition` comes to hold, and goes on holding for a while.
bool settles(bool (*condition)()) {
  int in_a_row = 0;
  for (int tries = 0; tries < 5000 && in_a_row < 20; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    in_a_row = condition() ? in_a_row + 1 : 0;
  }
  return in_a_row == 20;
}

bool workers_fill_the_spare_cores() {
  const size_t count = workers().size();
  return count < usable_cores() && (count > 0 || usable_cores() == 1);
}

TEST(Workers, StartAtFirstNeedAndSleepWhenIdle) {
  if (!continues_in_child()) {
    return;
  }
  expect_round_trip(1000);
  EXPECT_TRUE(settles([] { return workers().empty(); }));
  for (size_t salt = 0; salt < 2; ++salt) {
    expect_round_trip(past_the_ring(), {}, salt);
    EXPECT_TRUE(settles(workers_fill_the_spare_cores));
    EXPECT_TRUE(settles([] { return std::ranges::all_of(workers(), &Worker::asleep); }));
  }
}

void expect_workers_keep_to(int cores) {
  cpu_set_t allowed;
  ASSERT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  for (size_t core = 0; CPU_COUNT(&allowed) > cores; ++core) {
    CPU_CLR(core, &allowed);
  }
  ASSERT_EQ(sched_setaffinity(0, sizeof allowed, &allowed), 0);
  expect_round_trip(past_the_ring());
  EXPECT_LE(usable_cores(), static_cast<size_t>(cores));
  EXPECT_TRUE(settles(workers_fill_the_spare_cores));
  for (const Worker& worker : workers()) {
    cpu_set_t own;
    ASSERT_EQ(sched_getaffinity(worker.id, sizeof own, &own), 0);
    CPU_OR(&own, &own, &allowed);
    EXPECT_TRUE(CPU_EQUAL(&own, &allowed));
  }
}

TEST(Workers, AreNoneOnOneCore) {
  if (continues_in_child()) {
    expect_workers_keep_to(1);
  }
}

TEST(Workers, KeepToTheTwoCoresAllowed) {
  if (continues_in_child()) {
    expect_workers_keep_to(2);
  }
}

TEST(Workers, LeaveAForkedChildAbleToCopyAndExit) {
  // Neither sanitizer can follow the threads of such a child.
  if (!continues_in_child("TSAN_OPTIONS=die_after_fork=0 LSAN_OPTIONS=detect_leaks=0")) {
    return;
  }
  const Bytes sent = pattern(past_the_ring());
  const ScratchFile file(sent);
  const Block block(sent.size());
  DeviceAllocator& cuda = allocator();
  expect_round_trip(sent.size());
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    DeviceAllocator& host = *get_device_allocator(DeviceType::CPU);
    Bytes first(sent.size());
    Bytes second(sent.size());
    EXPECT_OK(host.copy_file_to_device(first.data(), file.path(), 0, sent.size(), 0));
    EXPECT_OK(host.copy_host_to_device(second.data(), first.data(), sent.size(), 0));
    EXPECT_TRUE(same_bytes(second, sent));
    EXPECT_EQ(cuda.copy_host_to_device(block.data(), sent.data(), sent.size(), 0),
              Error::InvalidState);
    std::exit(HasFailure() ? 1 : 0);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  expect_round_trip(sent.size(), {}, 1);
}

}  // namespace
}  // namespace millpond::test
