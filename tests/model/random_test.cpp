#include <gtest/gtest.h>

#include "model/interpreter.h"
#include "model/setting.h"

namespace millpond::model {
namespace {

using fake_cuda::Fence;
using Mode = Setting::Mode;

constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kActions = 400;

/// Says which of the rarer paths the run reached.
Verdict run(const Setting& setting, const std::vector<uint8_t>& input, WithFaults with_faults,
            Fence ignored = Fence::None) {
  return run_isolated(setting, [&] {
    Program program(ignored);
    run_to_end(program, [&] { interpret(program, input, with_faults); });
    const bool made_view = fake_cuda::call_count("cuMemMap") > fake_cuda::call_count("cuMemCreate");
    return std::string(program.refusals != 0 ? "refusal " : "") + (made_view ? "view " : "") +
           (fake_cuda::call_count("cuGraphLaunch") != 0 ? "replay " : "");
  });
}

std::string first_words(const std::string& failure) {
  return failure.substr(0, failure.find_first_of(".0123456789\n"));
}

/// Cuts out actions for as long as the run fails in the same way, and returns the last failure.
std::string minimise(const Setting& setting, std::vector<uint8_t> input, WithFaults with_faults,
                     std::string failure) {
  for (size_t actions = kActions / 2; actions != 0; actions /= 2) {
    const auto cut = static_cast<ptrdiff_t>(actions * kActionBytes);
    for (ptrdiff_t end = std::ssize(input); end >= cut; end -= cut) {
      std::vector<uint8_t> shorter = input;
      shorter.erase(shorter.begin() + end - cut, shorter.begin() + end);
      std::string again = run(setting, shorter, with_faults).failure;
      if (first_words(again) == first_words(failure)) {
        input = std::move(shorter);
        failure = std::move(again);
      }
    }
  }
  return failure;
}

/// With --gtest_random_seed=N, the seeds are the Nth thousand.
std::string run_seeds(const Setting& setting, uint32_t seeds,
                      WithFaults with_faults = WithFaults::No) {
  const auto first = static_cast<uint32_t>(GTEST_FLAG_GET(random_seed)) * 1000;
  std::string reached;
  for (uint32_t seed = first; seed < first + seeds; ++seed) {
    const std::vector<uint8_t> input = random_input(seed, kActions);
    const Verdict verdict = run(setting, input, with_faults);
    if (!verdict.failure.empty()) {
      ADD_FAILURE() << "seed " << seed << ": "
                    << minimise(setting, input, with_faults, verdict.failure);
      break;
    }
    reached += verdict.result;
  }
  return reached;
}

TEST(RandomPrograms, OnVirtualMemory) {
  const std::string reached = run_seeds({}, 40);
  for (const char* path : {"refusal", "view", "replay"}) {
    EXPECT_NE(reached.find(path), std::string::npos) << "no run reached a " << path;
  }
}

TEST(RandomPrograms, OnLargePages) { run_seeds({Mode::VirtualMemory, 8192 * kMiB}, 6); }
TEST(RandomPrograms, WithNoVirtualMemory) { run_seeds({Mode::NoVirtualMemory}, 20); }
TEST(RandomPrograms, WithNoLargeReservation) { run_seeds({Mode::NoLargeReservation}, 3); }
TEST(RandomPrograms, InDebugMode) { run_seeds({Mode::Debug, 4 * kMiB}, 6); }
TEST(RandomPrograms, InExactDebugMode) { run_seeds({Mode::DebugExact, 4 * kMiB}, 6); }
TEST(RandomPrograms, OnSeveralDevices) { run_seeds({Mode::VirtualMemory, 64 * kMiB, 3}, 12); }
TEST(RandomPrograms, WithFaults) { run_seeds({}, 20, WithFaults::Yes); }
TEST(RandomPrograms, WithFaultsAndNoVirtualMemory) {
  run_seeds({Mode::NoVirtualMemory}, 10, WithFaults::Yes);
}

/// Whether the oracle, and no other check, fails a program that passes while the fence holds.
bool oracle_catches(Fence fence) {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    const std::vector<uint8_t> input = random_input(seed, kActions);
    const std::string failure = run({}, input, WithFaults::No, fence).failure;
    if (failure.starts_with("race") || failure.starts_with("in use") ||
        failure.starts_with("bad address")) {
      return run({}, input, WithFaults::No).failure.empty();
    }
  }
  return false;
}

TEST(OracleCatches, AMissingStreamWait) { EXPECT_TRUE(oracle_catches(Fence::StreamWait)); }
TEST(OracleCatches, AMissingEventQuery) { EXPECT_TRUE(oracle_catches(Fence::EventQuery)); }
TEST(OracleCatches, AMissingHostWait) { EXPECT_TRUE(oracle_catches(Fence::EventSynchronize)); }
TEST(OracleCatches, AMissingContextEvent) { EXPECT_TRUE(oracle_catches(Fence::ContextEvent)); }
TEST(OracleCatches, MemoryThatDiesBeforeItsGraph) {
  EXPECT_TRUE(oracle_catches(Fence::GraphLifetime));
}

}  // namespace
}  // namespace millpond::model
