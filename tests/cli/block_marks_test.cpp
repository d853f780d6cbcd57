#include "cli/replay/block_marks.h"

#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <string>

#include "cli/command_error.h"

namespace millpond::cli {
namespace {

// Plays the pool, so that it can hand out blocks wrongly.
class BlockMarksTest : public testing::Test {
 protected:
  /// Two blocks of 32 bytes that are live together. Returns the failure, or "".
  std::string run_pass(size_t first, size_t second, const std::function<void()>& while_live = {}) {
    marks_.write(0, &memory_[first], {});
    marks_.write(1, &memory_[second], {});
    if (while_live) {
      while_live();
    }
    marks_.read_back(2, &memory_[first], {});
    marks_.read_back(3, &memory_[second], {});
    try {
      marks_.finish_pass();
    } catch (const CommandError& error) {
      EXPECT_EQ(error.status(), ExitStatus::CannotBeDone);
      return error.what();
    }
    return "";
  }

  std::array<char, 64> memory_{};
  formats::Trace trace_ = formats::parse_trace(
      "action,id,size,stream\nallocate,a,32,0\nallocate,b,32,0\nfree,a,32,0\nfree,b,32,0\n");
  BlockMarks marks_{trace_, DeviceType::CPU};
};

TEST_F(BlockMarksTest, PassesNeighbours) { EXPECT_EQ(run_pass(0, 32), ""); }

TEST_F(BlockMarksTest, CatchesABlockHandedOutTwice) {
  EXPECT_EQ(run_pass(0, 0),
            "line 4: verification failed: the start of the block allocated on line 2 changed while "
            "it was live");
}

TEST_F(BlockMarksTest, CatchesAChangedLastByte) {
  EXPECT_EQ(run_pass(0, 32, [&] { memory_.back() ^= 1; }),
            "line 5: verification failed: the end of the block allocated on line 3 changed while "
            "it was live");
}

TEST_F(BlockMarksTest, IsNotFooledByTheMarksOfAnEarlierPass) {
  ASSERT_EQ(run_pass(0, 32), "");
  const auto stale = memory_;
  EXPECT_NE(run_pass(0, 32, [&] { memory_ = stale; }), "");
}

}  // namespace
}  // namespace millpond::cli
