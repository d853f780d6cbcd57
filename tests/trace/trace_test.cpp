#include <fcntl.h>
#include <gtest/gtest.h>
#include <millpond/millpond.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <regex>
#include <set>
#include <sstream>
#include <thread>

#include "core/descriptor.h"
#include "support/log_recorder.h"

namespace millpond {
namespace {

using test::LogRecorder;

constexpr Device kCpu(DeviceType::CPU, 0);

DeviceAllocator& cpu() { return *get_device_allocator(DeviceType::CPU); }
void use_a_block(size_t size) { cpu().deallocate(*cpu().allocate(size, 0), 0); }

std::string contents(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

class Trace : public testing::Test {
 protected:
  void SetUp() override {
    // Each death test is then a new process, which has not read its environment yet.
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    setenv("TRACE_TEST_FILE", (testing::TempDir() + "trace-" + std::to_string(getpid())).c_str(),
           0);
    path_ = getenv("TRACE_TEST_FILE");
  }
  void TearDown() override { std::filesystem::remove(path_); }

  // With the times taken out.
  [[nodiscard]] std::string rows() const {
    return std::regex_replace(contents(path_), std::regex(",[0-9]+,cpu"), ",T,cpu");
  }

  std::string path_;
};

TEST_F(Trace, HasEveryRouteWithItsTagAndNothingFromOutsideItsTime) {
  void* earlier = *cpu().allocate(1 << 20, 0);
  ASSERT_EQ(start_trace(path_.c_str()), Error::Ok);
  cpu().deallocate(earlier, 0);
  use_a_block(0);
  use_a_block(100);
  Result<BoundStream> bound = BoundStream::bind(kCpu, {});
  void* tagged = nullptr;
  {
    const TagScope scope("=a,\"b\"");
    tagged = *bound->allocate(7);
  }
  bound->deallocate(tagged);
  {
    Result<GrowableBuffer> buffer = GrowableBuffer::create(1 << 30, kCpu);
    ASSERT_EQ(buffer->resize(10), Error::Ok);
    ASSERT_EQ(buffer->resize(20), Error::Ok);
  }
  ASSERT_EQ(stop_trace(), Error::Ok);
  use_a_block(5);
  EXPECT_EQ(trim(kCpu), Error::Ok);
  EXPECT_EQ(rows(), R"(# millpond trace 1
action,id,size,stream,time_ns,device,tag
allocate,1,100,0,T,cpu,
free,1,100,0,T,cpu,
allocate,2,7,1,T,cpu,"'=a,""b"""
free,2,7,1,T,cpu,"'=a,""b"""
allocate,3,10,,T,cpu,
free,3,10,,T,cpu,
allocate,4,20,,T,cpu,
free,4,20,,T,cpu,
# end
)");
}

TEST_F(Trace, LosesNothingOfManyThreadsAndKeepsTimeInOrder) {
  constexpr size_t kThreads = 4;
  constexpr size_t kBlocks = 20000;
  ASSERT_EQ(start_trace(path_.c_str()), Error::Ok);
  {
    std::vector<std::jthread> threads(kThreads);
    for (std::jthread& thread : threads) {
      thread = std::jthread([] {
        for (size_t size = 1; size <= kBlocks; ++size) {
          use_a_block(size * 16);
        }
      });
    }
  }
  ASSERT_EQ(stop_trace(), Error::Ok);

  std::istringstream lines(contents(path_));
  std::set<size_t> live;
  size_t frees = 0;
  size_t latest = 0;
  for (std::string line; std::getline(lines, line);) {
    size_t id = 0;
    size_t time = 0;
    if (std::sscanf(line.c_str(), "%*[a-z],%zu,%*u,%*u,%zu", &id, &time) == 2) {
      ASSERT_GE(time, std::exchange(latest, time));
      ASSERT_TRUE(line[0] == 'a' ? live.insert(id).second : live.erase(id) == 1) << line;
      frees += line[0] == 'f' ? 1U : 0U;
    }
  }
  EXPECT_EQ(frees, kThreads * kBlocks);
}

TEST_F(Trace, TimesAreNanosecondsSinceTheStart) {
  using namespace std::chrono_literals;
  const auto before = std::chrono::steady_clock::now();
  ASSERT_EQ(start_trace(path_.c_str()), Error::Ok);
  std::this_thread::sleep_for(20ms);
  use_a_block(9);
  ASSERT_EQ(stop_trace(), Error::Ok);
  const std::string text = contents(path_);
  std::smatch time;
  ASSERT_TRUE(std::regex_search(text, time, std::regex("([0-9]+),cpu")));
  EXPECT_GT(std::chrono::nanoseconds(std::stol(time[1])), 1ms);
  EXPECT_LE(std::chrono::nanoseconds(std::stol(time[1])),
            std::chrono::steady_clock::now() - before);
}

TEST_F(Trace, MisuseIsAnErrorThatSparesTheRecording) {
  EXPECT_EQ(stop_trace(), Error::InvalidState);
  EXPECT_EQ(start_trace(nullptr), Error::InvalidArgument);
  EXPECT_EQ(start_trace("/no/such/folder/trace.csv"), Error::InvalidArgument);
  EXPECT_NE(std::string(last_error_message()).find("/no/such/folder"), std::string::npos);
  ASSERT_EQ(start_trace(path_.c_str()), Error::Ok);
  use_a_block(9);
  EXPECT_EQ(start_trace(path_.c_str()), Error::InvalidState);
  ASSERT_EQ(stop_trace(), Error::Ok);
  EXPECT_TRUE(rows().ends_with("free,1,9,0,T,cpu,\n# end\n"));
}

TEST_F(Trace, AForkedChildLeavesItsParentsFileAlone) {
  ASSERT_EQ(start_trace(path_.c_str()), Error::Ok);
  use_a_block(1);
  const pid_t child = fork();
  if (child == 0) {
    use_a_block(2);
    _exit(stop_trace() == Error::InvalidState ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  ASSERT_EQ(stop_trace(), Error::Ok);
  EXPECT_TRUE(rows().ends_with("tag\nallocate,1,1,0,T,cpu,\nfree,1,1,0,T,cpu,\n# end\n"));
}

TEST_F(Trace, AChildThatHasYetToRunDoesNotKeepTheFileLocked) {
  ASSERT_EQ(start_trace(path_.c_str()), Error::Ok);
  // Unlike fork, this runs no handlers.
  const auto child = static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
  if (child == 0) {
    pause();
    _exit(0);
  }
  ASSERT_GT(child, 0);
  EXPECT_EQ(stop_trace(), Error::Ok);
  EXPECT_EQ(start_trace(path_.c_str()), Error::Ok);
  EXPECT_EQ(stop_trace(), Error::Ok);
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}

TEST_F(Trace, TheVariableRecordsUntilTheExit) {
  EXPECT_EXIT((setenv("MILLPOND_TRACE", path_.c_str(), 1), use_a_block(3), std::exit(0)),
              testing::ExitedWithCode(0), "");
  EXPECT_TRUE(rows().ends_with("free,1,3,0,T,cpu,\n# end\n"));
}

TEST_F(Trace, TheVariableGivesASecondProcessAFileOfItsOwn) {
  const auto second_process = [&] {
    const Descriptor firsts(open(path_.c_str(), O_WRONLY | O_CREAT, 0600));
    flock(firsts.get(), LOCK_EX);
    setenv("MILLPOND_TRACE", path_.c_str(), 1);
    use_a_block(3);
    const bool has_own = std::filesystem::remove(path_ + "." + std::to_string(getpid()));
    std::exit(has_own && contents(path_).empty() ? 0 : 1);
  };
  EXPECT_EXIT(second_process(), testing::ExitedWithCode(0), "");
}

TEST_F(Trace, ACrashKeepsWhatCameBeforeARefusalOrAPause) {
  const auto crash = [&](bool is_refused) {
    (void)start_trace(path_.c_str());
    use_a_block(4);
    while (is_refused ? cpu().allocate(size_t{1} << 60, 0).ok() : !rows().ends_with("cpu,\n")) {
      std::this_thread::yield();
    }
    raise(SIGKILL);
  };
  EXPECT_EXIT(crash(true), testing::KilledBySignal(SIGKILL), "");
  EXPECT_TRUE(rows().ends_with("free,1,4,0,T,cpu,\nrefuse,,1152921504606846976,0,T,cpu,\n"));
  EXPECT_TRUE(rows().starts_with("# millpond trace 2\n"));
  EXPECT_EXIT(crash(false), testing::KilledBySignal(SIGKILL), "");
  EXPECT_NE(rows().find("allocate,1,4"), std::string::npos);
}

TEST_F(Trace, APipeThatClosesEndsItAndNotTheProgram) {
  const auto record_into_pipe = [&](bool closes_first) {
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe(ends.data()), 0);
    signal(SIGPIPE, SIG_DFL);
    // The message of the failure meets the same pipe.
    dup2(ends[1], STDERR_FILENO);
    setenv("MILLPOND_TRACE", "/dev/stderr", 1);
    if (!closes_first) {
      use_a_block(1);
    }
    close(ends[0]);
    use_a_block(2);
    // A refusal is written at once, by the thread that met it.
    std::exit(!cpu().allocate(size_t{1} << 60, 0).ok() && cpu().allocate(3, 0).ok() ? 0 : 1);
  };
  EXPECT_EXIT(record_into_pipe(false), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(record_into_pipe(true), testing::ExitedWithCode(0), "");
}

TEST_F(Trace, AFullDiskEndsItAndNotTheProgram) {
  const auto fill_the_disk = [&] {
    const LogRecorder log;
    const rlimit small{4096, 4096};
    setrlimit(RLIMIT_FSIZE, &small);
    (void)start_trace(path_.c_str());
    for (int count = 0; count < 50000; ++count) {
      use_a_block(64);
    }
    const bool failed = stop_trace() == Error::Internal;
    _exit(failed && std::string(last_error_message()).find(path_) != std::string::npos ? 0 : 1);
  };
  EXPECT_EXIT(fill_the_disk(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace millpond
