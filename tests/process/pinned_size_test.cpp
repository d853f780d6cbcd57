#include "support/child_process.h"
#include "support/transfers.h"

namespace millpond::test {
namespace {

TEST(PinnedSize, IsWithinTwoMiBOfTheRequestAndTrimGivesItBack) {
  if (!continues_in_child()) {
    return;
  }
  constexpr size_t kBytes = kGiB + kGiB / 10;
  {
    const HostBlock block(kBytes);
    EXPECT_GE(pinned_stats()->reserved_bytes, kBytes);
    EXPECT_LE(pinned_stats()->reserved_bytes, kBytes + 2 * kMiB);
    const Bytes sent = pattern(1000);
    uint8_t* tail = block.data() + kBytes - sent.size();
    EXPECT_OK(download(tail, block_with(sent).data(), sent.size()));
    EXPECT_TRUE(same_bytes({tail, tail + sent.size()}, sent));
  }
  EXPECT_OK(trim(device()));
  EXPECT_EQ(pinned_stats()->reserved_bytes, 0U);
  EXPECT_EQ(backend().take_faults(), "");
}

}  // namespace
}  // namespace millpond::test
