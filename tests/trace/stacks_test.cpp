#include <gtest/gtest.h>
#include <millpond/detail/stack_calls.h>
#include <millpond/millpond.h>

#include <filesystem>
#include <set>
#include <thread>

#include "formats/text_file.h"
#include "formats/trace.h"

namespace millpond {
namespace {

[[gnu::noinline]] void allocate_at_depth(size_t depth, size_t size) {
  DeviceAllocator& allocator = *get_device_allocator(DeviceType::CPU);
  if (depth > 0) {
    allocate_at_depth(depth - 1, size);
  } else if (const Result<void*> block = allocator.allocate(size, 0); block.ok()) {
    allocator.deallocate(*block, 0);
  }
  asm volatile("");  // No tail call.
}

class Stacks : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(start_trace_with_stacks(path_.c_str()), Error::Ok); }
  void TearDown() override {
    detail::set_frame_reader(nullptr);
    std::filesystem::remove(path_);
  }

  void read_back() {
    ASSERT_EQ(stop_trace(), Error::Ok);
    const formats::Trace trace = formats::read_trace(path_, {.details = &details_});
    EXPECT_EQ(trace.warnings.size(), details_.refusals.empty() ? 0U : 1U);
  }

  [[nodiscard]] std::vector<formats::Frame> frames_of(uint32_t stack) const {
    std::vector<formats::Frame> frames;
    for (; stack != 0; stack = details_.stacks[stack].caller) {
      frames.push_back(details_.frames[details_.stacks[stack].frame]);
    }
    return frames;
  }

  std::string path_ = testing::TempDir() + "stacks-" + std::to_string(getpid());
  formats::TraceDetails details_;
};

TEST_F(Stacks, AreWrittenOnceAndKeepTheirInnermostFrames) {
  for (const size_t depth : {0U, 3U, 3U, 5000U}) {
    allocate_at_depth(depth, 8);
  }
  read_back();
  const std::vector<uint32_t>& stacks = details_.allocation_stacks;
  EXPECT_EQ(stacks[1], stacks[2]);
  EXPECT_EQ(frames_of(stacks[1]).size(), frames_of(stacks[0]).size() + 3);
  const std::vector<formats::Frame> deep = frames_of(stacks[3]);
  ASSERT_EQ(deep.size(), 512U);
  EXPECT_EQ(deep.front().offset, frames_of(stacks[0]).front().offset);
  EXPECT_EQ(deep.back().file, std::filesystem::canonical("/proc/self/exe"));
}

TEST_F(Stacks, OnlyALackOfMemoryIsARefusal) {
  allocate_at_depth(0, 8);
  allocate_at_depth(0, size_t{1} << 60);
  EXPECT_EQ(get_device_allocator(DeviceType::CPU)->allocate(8, 0, 3).error(),
            Error::InvalidArgument);
  read_back();
  ASSERT_EQ(details_.refusals.size(), 1U);
  EXPECT_EQ(details_.refusals[0].size, size_t{1} << 60);
  EXPECT_EQ(details_.refusals[0].events_before, 2U);
  EXPECT_NE(details_.refusals[0].stack, 0U);
}

TEST_F(Stacks, ThreadsShareThemAndEachFileHasItsOwn) {
  allocate_at_depth(0, 8);
  ASSERT_EQ(stop_trace(), Error::Ok);
  SetUp();
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([] {
        for (size_t count = 0; count < 1000; ++count) {
          allocate_at_depth(count % 20, 8);
        }
      });
    }
  }
  read_back();
  const std::vector<uint32_t>& stacks = details_.allocation_stacks;
  EXPECT_EQ(stacks.size(), 4000U);
  EXPECT_EQ(std::set(stacks.begin(), stacks.end()).size(), 20U);
}

TEST_F(Stacks, AnyTextComesBackAndNoneIsAFormula) {
  static constexpr std::array<std::string_view, 6> kTexts{
      "=1+1", " =1", "a;=1\t=2", "\"a\",\r\n\\x41 ", {"\xFF\0\x1B", 3}, "'@a"};
  detail::set_frame_reader([](std::span<detail::FrameId> frames) {
    for (size_t index = 0; index < kTexts.size(); ++index) {
      frames[index] = detail::name_frame(kTexts[index], 7, kTexts[index]);
    }
    return kTexts.size();
  });
  allocate_at_depth(0, 8);
  read_back();
  const std::vector<formats::Frame> frames = frames_of(details_.allocation_stacks[0]);
  ASSERT_EQ(frames.size(), kTexts.size());
  for (size_t index = 0; index < kTexts.size(); ++index) {
    EXPECT_EQ(frames[index].file, kTexts[index]);
    EXPECT_EQ(frames[index].function, kTexts[index]);
  }
  const std::string text = formats::read_file(path_);
  for (const char* start : {",=", ", =", ";=", "\t=", ",@"}) {
    EXPECT_EQ(text.find(start), std::string::npos) << start;
  }
}

}  // namespace
}  // namespace millpond
