#include "support/child_process.h"
#include "support/workload.h"

namespace millpond::test {
namespace {

TEST(Environment, OneLimitHoldsForEveryDeviceUntilACallChangesIt) {
  if (continues_in_child("MILLPOND_LIMIT=48MiB")) {
    EXPECT_EQ(pool_stats(DeviceType::CPU)->limit_bytes, 48 * kMiB);
    EXPECT_EQ(exhaust(OwnedStream(), 4 * kMiB).size(), 12U);
    EXPECT_OK(set_memory_limit(device(), kNoLimit));
    EXPECT_OK(DeviceMemoryBuffer::create(64 * kMiB, device().type()).error());
  }
}

TEST(Environment, AListGivesEachDeviceItsLimit) {
  if (continues_in_child("MILLPOND_LIMIT=cuda:1=1MiB,cuda:0=2GiB,cpu=1GiB")) {
    EXPECT_EQ(stats().limit_bytes, device().is_cpu() ? kGiB : 2 * kGiB);
  }
}

TEST(Environment, ADeviceThatIsNotListedHasNoLimit) {
  if (continues_in_child("MILLPOND_LIMIT=cuda:1=1MiB")) {
    EXPECT_EQ(stats().limit_bytes, kNoLimit);
  }
}

TEST(Environment, ABadSettingIsNamedByEveryCall) {
  if (!is_child()) {
    for (const char* setting :
         {"LIMIT=lots", "LIMIT=-1", "LIMIT=99999999999TiB", "LIMIT=cpu=", "LIMIT=tpu=1GiB",
          "LIMIT=cuda:x=1GiB", "DEBUG=maybe", "VIRTUAL_MEMORY=maybe", "RDMA=maybe"}) {
      continues_in_child(std::string("MILLPOND_") + setting);
    }
    return;
  }
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_EQ(allocator().allocate(1, 0).error(), Error::InvalidArgument);
    EXPECT_TRUE(mentions(last_error_message(), "MILLPOND_"));
    EXPECT_EQ(pool_stats(device()).error(), Error::InvalidArgument);
  }
}

}  // namespace
}  // namespace millpond::test
