#include "core/cores.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace millpond::cpu {
namespace {

/// A folder that stands for the root of the file system.
class CpuQuota : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(root_); }

  void write(const std::string& path, const char* text) const {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text;
  }

  std::string root_ = testing::TempDir() + "millpond-test-XXXXXX";
};

TEST_F(CpuQuota, IsRoundedUpToWholeCores) {
  write("/proc/self/cgroup", "0::/\n");
  for (const auto& [text, cores] : {std::pair("200000 100000\n", 2U),
                                    {"200001 100000\n", 3U},
                                    {"1000 100000\n", 1U},
                                    {"200000 50000\n", 4U}}) {
    write("/sys/fs/cgroup/cpu.max", text);
    EXPECT_EQ(quota_cores(root_), cores) << text;
  }
}

TEST_F(CpuQuota, IsNoneWhenItIsUnlimitedMissingOrGarbled) {
  EXPECT_EQ(quota_cores(root_), SIZE_MAX);
  write("/proc/self/cgroup", "0::/job\n");
  EXPECT_EQ(quota_cores(root_), SIZE_MAX);
  for (const char* text : {"max 100000\n", "", "100000\n", "100000 0\n", "-5 100000\n"}) {
    write("/sys/fs/cgroup/job/cpu.max", text);
    EXPECT_EQ(quota_cores(root_), SIZE_MAX) << text;
  }
  write("/proc/self/cgroup", "nonsense");
  EXPECT_EQ(quota_cores(root_), SIZE_MAX);
}

TEST_F(CpuQuota, IsTheLeastOfTheGroupAndItsAncestors) {
  write("/proc/self/cgroup", "0::/pod/job\n");
  write("/sys/fs/cgroup/neighbour/cpu.max", "100000 100000\n");
  write("/sys/fs/cgroup/pod/job/cpu.max", "800000 100000\n");
  EXPECT_EQ(quota_cores(root_), 8U);
  write("/sys/fs/cgroup/pod/cpu.max", "300000 100000\n");
  write("/sys/fs/cgroup/cpu.max", "500000 100000\n");
  EXPECT_EQ(quota_cores(root_), 3U);
}

TEST_F(CpuQuota, IsReadFromTheCpuControllerOfVersionOne) {
  write("/proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/job\n1:name=systemd:/other\n");
  for (const std::string group : {"job", "other"}) {
    write("/sys/fs/cgroup/cpu/" + group + "/cpu.cfs_period_us", "100000\n");
  }
  write("/sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000\n");
  write("/sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(quota_cores(root_), SIZE_MAX);
  write("/sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "350000\n");
  EXPECT_EQ(quota_cores(root_), 4U);
}

}  // namespace
}  // namespace millpond::cpu
