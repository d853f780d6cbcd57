#include <gtest/gtest.h>

#include <cstdlib>
#include <nlohmann/json.hpp>
#include <string>

#include "run_command.h"

namespace millpond::test {
namespace {

using nlohmann::json;

constexpr size_t kMiB = size_t{1} << 20;
constexpr const char* kOneBlock = "allocate,a,8,0\n";

/// The device that the command should take by itself.
std::string device() {
  const char* name = std::getenv("TEST_DEVICE");
  return name != nullptr ? name : "cpu";
}

/// The fake driver's oracle and the log handler write to standard error, so it must have no more.
json quiet_replay(const std::string& arguments, const std::string& rows = "",
                  const std::string& environment = "") {
  const Outcome outcome =
      run_command("replay --json --device " + device() + " " + arguments, rows, environment);
  EXPECT_EQ(outcome.status, 0);
  json result = json::parse(outcome.out);
  const bool has_plain_segments =
      !environment.empty() && !environment.starts_with("MILLPOND_LIMIT");
  const json& warnings = result.at("warnings");
  EXPECT_EQ(warnings.size(), has_plain_segments ? 1U : 0U);
  EXPECT_EQ(outcome.err, warnings.empty()
                             ? ""
                             : "millpond: trace.csv: " + warnings[0].get<std::string>() + "\n");
  return result;
}

TEST(Command, PrintsItsVersionAndHelp) {
  EXPECT_TRUE(run_command("--version").out.starts_with("millpond 0."));
  const Outcome help = run_command("replay --help");
  EXPECT_EQ(help.status, 0);
  EXPECT_NE(help.out.find("--limit"), std::string::npos);
}

TEST(Command, ReplaysOnTheCpuWhatOnlyALargeGpuCouldHold) {
  const Outcome outcome =
      run_command("replay trace.csv --device cpu --json", "allocate,a,300000000000,0\n");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_GE(json::parse(outcome.out)["peak_reserved_bytes"], 300'000'000'000);
}

TEST(Command, RefusesBadUsage) {
  expect_failure(run_command(""), 2, "a command is required");
  expect_failure(run_command("rerun"), 2, "rerun");
  expect_failure(run_command("replay"), 2, "TRACE is required");
  for (const std::string value : {"gpu", "cpu:1", "cuda:", "cuda:-1", "cuda:0x"}) {
    expect_failure(run_command("replay trace.csv --device " + value, kOneBlock), 2, value);
  }
  for (const std::string value : {"lots", "-1", "1,024", "99999999TiB"}) {
    expect_failure(run_command("replay trace.csv --limit=" + value, kOneBlock), 2, value);
  }
  expect_failure(run_command("replay trace.csv", kOneBlock, "MILLPOND_LIMIT=lots"), 2,
                 "MILLPOND_LIMIT");
}

TEST(Command, NamesTheFileAndLineOfBadInput) {
  expect_failure(run_command("replay none.csv"), 2, "none.csv: cannot read");
  expect_failure(run_command("replay trace.csv", "free,a,8,0\n"), 2,
                 "trace.csv: line 2: free of unknown id \"a\"");
}

TEST(Command, FailsWithOneJsonObjectToo) {
  for (const char* arguments : {"replay trace.csv --json", "replay --json --bad"}) {
    const Outcome outcome = run_command(arguments, "free,\xFF,8,0\n");
    EXPECT_EQ(outcome.status, 2);
    EXPECT_TRUE(json::parse(outcome.out).at("error").is_string());
  }
}

TEST(Command, FailsWithoutAGpuOrAPlaceToWrite) {
  expect_failure(run_command("replay trace.csv --device cuda", kOneBlock), 1, "CUDA");
  expect_failure(run_command("info >/dev/full"), 1, "cannot write");
}

TEST(OnDevice, InfoListsIt) {
  EXPECT_NE(run_command("info").out.find(device() + " ("), std::string::npos);
  const json devices = json::parse(run_command("info --json").out).at("devices");
  const json& entry = devices.at(device() == "cpu" ? 0 : 1);
  EXPECT_EQ(entry.at("device"), device());
  EXPECT_GT(entry.at("total_bytes").get<size_t>(), kMiB);
}

TEST(OnDevice, TakesEverySpellingOfItsName) {
  const std::vector<std::string> cpu{"CPU", "cpu:0", "Cpu:00", " cpu : 0 "};
  const std::vector<std::string> gpu{"cuda", "CUDA", "Cuda:00", " cuda : 0 "};
  for (const std::string& name : device() == "cpu" ? cpu : gpu) {
    const Outcome outcome =
        run_command("replay trace.csv --json --device '" + name + "'", kOneBlock);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(json::parse(outcome.out).at("device"), device());
  }
}

TEST(OnDevice, ReplayTakesItAndSaysSo) {
  const Outcome outcome = run_command("replay trace.csv", kOneBlock);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(outcome.err.starts_with("millpond: using " + device())) << outcome.err;
  EXPECT_NE(outcome.out.find(device() + " ("), std::string::npos);
}

TEST(OnDevice, ReplayShowsWhetherThePoolSettles) {
  const std::string rows = "allocate,a,5000000,0\nfree,a,,0\n";
  const json calls = quiet_replay("trace.csv", rows, "").at("memory_calls");
  EXPECT_GT(calls.front(), 0);
  EXPECT_EQ(calls.back(), 0);
  EXPECT_EQ(run_command("replay trace.csv", rows).out.find("not settled"), std::string::npos);
  EXPECT_NE(run_command("replay trace.csv", rows, "MILLPOND_DEBUG=1").out.find("not settled"),
            std::string::npos);
}

TEST(OnDevice, VerifiesTinyUnfreedAndCrossStreamBlocks) {
  std::string rows = "allocate,kept,3000000,0\n";
  for (const std::string size : {"0", "1", "8", "9", "16", "17", "70000", "5000000"}) {
    rows.append("allocate,a,").append(size).append(",1\nfree,a,,2\n");
    rows.append("allocate,b,").append(size).append(",2\nfree,b,,1\n");
  }
  for (const char* environment : {"", "MILLPOND_VIRTUAL_MEMORY=0", "MILLPOND_DEBUG=1"}) {
    const json result = quiet_replay("trace.csv --verify", rows, environment);
    EXPECT_EQ(result.at("device"), device());
    EXPECT_EQ(result.at("allocations"), 17);
    EXPECT_EQ(result.at("peak_live_bytes"), 8000000);
    EXPECT_GE(result.at("peak_reserved_bytes").get<size_t>(), 8000000U);
    EXPECT_GT(result.at("ns_per_pair").get<double>(), 0);
    EXPECT_EQ(result.at("verified"), true);
  }
}

TEST(OnDevice, HasNoRatioWhenNothingIsLive) {
  EXPECT_TRUE(quiet_replay("trace.csv", "allocate,a,0,0\n").at("reserved_per_live").is_null());
}

TEST(OnDevice, VerifiesARealTraceUnderATightLimit) {
  constexpr size_t kPeakLive = 2372449309;
  constexpr size_t kLimit = kPeakLive / 100 * 103 + 64 * kMiB;
  const json result = quiet_replay("'" TRACES "/segment_two_streams.csv' --verify --limit " +
                                   std::to_string(kLimit));
  EXPECT_EQ(result.at("peak_live_bytes"), kPeakLive);
  EXPECT_LE(result.at("peak_reserved_bytes").get<size_t>(), kLimit);
}

TEST(OnDevice, RunsOutOfMemoryWithTheLineAndABreakdown) {
  const std::string rows = "allocate,a,40000000,0\nallocate,b,40000000,0\n";
  const Outcome outcome = run_command("replay trace.csv --verify --limit 64MiB", rows);
  for (const char* words : {"line 3: ", "requested", "live", "cached", "pending", "limit"}) {
    expect_failure(outcome, 1, words);
  }
  expect_failure(run_command("replay trace.csv", rows, "MILLPOND_LIMIT=64MiB"), 1, "line 3: ");
  expect_failure(run_command("replay trace.csv", "allocate,a,18446744073709551615,0"), 1,
                 "line 2: ");
  EXPECT_EQ(
      quiet_replay("trace.csv --limit 128MiB", rows, "MILLPOND_LIMIT=64MiB").at("allocations"), 2);
}

TEST(OnFakeDriver, UsesTheGpuThatIsNamed) {
  const char* const two_gpus = "FAKE_CUDA_DEVICE_COUNT=2";
  EXPECT_EQ(json::parse(run_command("info --json", "", two_gpus).out).at("devices").size(), 3U);
  const Outcome second =
      run_command("replay trace.csv --verify --json --device CUDA:1", kOneBlock, two_gpus);
  EXPECT_EQ(second.err, "");
  EXPECT_EQ(json::parse(second.out).at("device"), "cuda:1");
  expect_failure(run_command("replay trace.csv --device cuda:2", kOneBlock, two_gpus), 2, "2");
}

TEST(OnFakeDriver, InfoSaysWhyThereIsNoVirtualMemory) {
  const Outcome outcome = run_command("info --json", "", "FAKE_CUDA_VIRTUAL_MEMORY=0");
  const json gpu = json::parse(outcome.out).at("devices").at(1);
  EXPECT_EQ(gpu.at("virtual_memory"), false);
  EXPECT_NE(gpu.at("fallback_reason"), "");
}

}  // namespace
}  // namespace millpond::test
