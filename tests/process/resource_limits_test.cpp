#include <sys/resource.h>

#include <algorithm>
#include <random>
#include <vector>

#include "core/address_limit.h"
#include "support/child_process.h"
#include "support/workload.h"

namespace millpond::test {
namespace {

/// Before any pool starts. What a sanitizer has already mapped does not count.
void leave_addresses(size_t bytes) {
  const size_t limit = kernel_bytes("/proc/self/status", "VmSize:").value_or(0) + bytes;
  const rlimit limits{limit, limit};
  ASSERT_EQ(setrlimit(RLIMIT_AS, &limits), 0);
}

bool is_sanitized() { return kernel_bytes("/proc/self/status", "VmSize:") > 1024 * kGiB; }

TEST(ResourceLimits, TheCpuPoolTakesOnlyTheAddressesThatItUses) {
  if (is_sanitized()) {
    GTEST_SKIP() << "a sanitizer owns the unused addresses";
  }
  if (!continues_in_child()) {
    return;
  }
  leave_addresses(4 * kGiB);
  const Result<DeviceMemoryBuffer> first = DeviceMemoryBuffer::create(kMiB, DeviceType::CPU);
  ASSERT_OK(first.error());
  {
    const TagScope scope("weights");
    const Result<DeviceMemoryBuffer> tagged = DeviceMemoryBuffer::create(kMiB, DeviceType::CPU);
    ASSERT_OK(tagged.error());
    static_cast<char*>(tagged->data())[9] = 'w';
    ASSERT_OK(sleep_tag(DeviceType::CPU, "weights", Contents::Keep));
    ASSERT_OK(wake_tag(DeviceType::CPU, "weights"));
    EXPECT_EQ(static_cast<char*>(tagged->data())[9], 'w');
  }
  EXPECT_GE(addresses_left(), 3 * kGiB);

  // Nearly all of them can be the pool's, and then the program's again.
  EXPECT_OK(DeviceMemoryBuffer::create(3 * kGiB, DeviceType::CPU).error());
  EXPECT_EQ(DeviceMemoryBuffer::create(5 * kGiB, DeviceType::CPU).error(),
            Error::MemoryAllocationFailed);
  ASSERT_OK(trim(DeviceType::CPU));
  EXPECT_GE(addresses_left(), 3 * kGiB);
}

TEST(ResourceLimits, IdleWindowsLeaveHalfOfTheAddresses) {
  if (is_sanitized() || !continues_in_child()) {
    return;
  }
  leave_addresses(4 * kGiB);
  // Each round joins other holes for its large block.
  std::mt19937 random(1);
  for (int round = 0; round < 60; ++round) {
    std::vector<DeviceMemoryBuffer> blocks;
    while (blocks.size() < 32) {
      blocks.push_back(*DeviceMemoryBuffer::create(32 * kMiB, DeviceType::CPU));
    }
    std::shuffle(blocks.begin(), blocks.end(), random);
    blocks.resize(20);
    ASSERT_OK(DeviceMemoryBuffer::create(320 * kMiB, DeviceType::CPU).error());
  }
  EXPECT_GE(fewest_addresses_left(), 3 * kGiB / 2);
}

TEST(ResourceLimits, AGpuPoolTakesNoSpareAddressesThatTheProgramWouldMiss) {
  if (is_sanitized() || device().is_cpu() ||
      !continues_in_child("FAKE_CUDA_DEVICE_BYTES=4294967296")) {
    return;
  }
  const size_t total = 4 * kGiB;
  leave_addresses(6 * total);
  const Result<DeviceInfo> info = device_info(device());
  ASSERT_OK(info.error());
  ASSERT_EQ(info->total_bytes, total);
  EXPECT_TRUE(info->virtual_memory);
  EXPECT_GE(addresses_left(), 3 * total);
}

TEST(ResourceLimits, ASharedBufferPastTheLimitOnFilesIsAnError) {
  if (continues_in_child()) {
    const rlimit small{kMiB, kMiB};
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
    EXPECT_FALSE(SharedBuffer::create(4 * kMiB, DeviceType::CPU).ok());
  }
}

}  // namespace
}  // namespace millpond::test
