// The copy engine on a device that is no GPU.

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <random>
#include <vector>

#include "copy/batch.h"
#include "copy/file_batch.h"
#include "copy/lazy_device.h"
#include "copy/pageable.h"

namespace millpond::test {
namespace {

using Bytes = std::vector<uint8_t>;

Bytes random_bytes(size_t size) {
  std::mt19937_64 random(size);
  Bytes bytes(size);
  for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
    const uint64_t word = random();
    std::memcpy(&bytes[at], &word, std::min(sizeof(word), size - at));
  }
  return bytes;
}

class CopyEngine : public testing::Test {
 protected:
  /// Several times round the one ring.
  static constexpr size_t kLong = 7 * kMiB + 13;

  void TearDown() override {
    EXPECT_EQ(area.trim(), Error::Ok);
    EXPECT_EQ(device_.pinned_bytes(), 0U);
    EXPECT_EQ(device_.events(), 0);
  }

  Result<bool> upload(Bytes& to, const Bytes& from) {
    return copy::upload_pageable(area, channel_, {to.data(), from.data(), from.size()});
  }
  void finish() { EXPECT_EQ(device_.synchronize(nullptr), Error::Ok); }

  /// Packs copies of many sizes and alignments from `from` to the same places in `to`.
  Result<bool> move_packed(bool to_device, Bytes& to, const Bytes& from) {
    copy::PackedBatch batch(to_device);
    for (size_t end = from.size(), turn = 0; end != 0; ++turn) {
      const size_t size = std::min(end, turn % 300 == 0 ? 40'001 : 1 + turn * 37 % 900);
      end -= size;
      batch.add({&to[end], &from[end], size});
    }
    return batch.run(area, channel_);
  }

  static inline constinit copy::StagingArea area{2 * kMiB};
  LazyDevice device_;
  copy::Channel channel_{device_, nullptr};
};

bool asks_for_huge_pages(const void* pointer) {
  std::ifstream maps("/proc/self/smaps");
  bool is_it = false;
  for (std::string line; std::getline(maps, line);) {
    if (Range range; std::sscanf(line.c_str(), "%zx-%zx ", &range.start, &range.end) == 2) {
      is_it = range.start <= to_address(pointer) && to_address(pointer) < range.end;
    } else if (is_it && line.starts_with("VmFlags:")) {
      return line.find(" hg") != std::string::npos;
    }
  }
  return false;
}

TEST_F(CopyEngine, ADownloadGivesHugePagesOnlyToUntouchedMemory) {
  const bool has_huge_pages = access("/sys/kernel/mm/transparent_hugepage", F_OK) == 0;
  const Bytes from = random_bytes(kLong);
  for (const bool is_touched : {false, true}) {
    auto* to = static_cast<uint8_t*>(
        mmap(nullptr, kLong, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    std::memset(to, 1, is_touched ? kLong : 1);
    ASSERT_TRUE(*copy::download_pageable(area, channel_, {to, from.data(), kLong}));
    EXPECT_EQ(std::memcmp(to, from.data(), kLong), 0);
    EXPECT_EQ(asks_for_huge_pages(to + kLong / 2), has_huge_pages && !is_touched);
    munmap(to, kLong);
  }
}

TEST_F(CopyEngine, AnUploadIsDoneWithItsSourceBeforeTheDataArrives) {
  for (const size_t size : {size_t{1}, copy::kPieceSize + 1, kLong}) {
    Bytes source = random_bytes(size);
    Bytes on_device(size);
    ASSERT_TRUE(*upload(on_device, source));
    EXPECT_LT(device_.done(), device_.queued());
    source.assign(size, 0);
    finish();
    EXPECT_TRUE(on_device == random_bytes(size)) << size;
  }
}

TEST_F(CopyEngine, ADownloadFollowsTheEarlierWorkOfItsStream) {
  Bytes on_device(kLong);
  Bytes on_host(kLong);
  ASSERT_TRUE(*upload(on_device, random_bytes(kLong)));
  ASSERT_TRUE(*copy::download_pageable(area, channel_, {on_host.data(), on_device.data(), kLong}));
  EXPECT_TRUE(on_host == random_bytes(kLong));
}

struct OneAllocation final : copy::Destinations {
  bool may_scatter(Range /*range*/) override { return true; }
  bool may_join_at(Address /*address*/) override { return true; }
};

TEST_F(CopyEngine, RangesOfAFileTakeAboutAsFewCallsAsTheWhole) {
  const std::string path = testing::TempDir() + "copy_engine_" + std::to_string(getpid());
  const Bytes contents = random_bytes(kLong + 3);
  std::ofstream(path).write(reinterpret_cast<const char*>(contents.data()), kLong + 3);
  for (const size_t each : {kLong, kLong / 200, size_t{1001}}) {
    Bytes on_device(kLong);
    std::vector<FileCopy> copies;
    for (size_t at = 0; at < kLong; at += each) {
      copies.push_back({&on_device[at], path.c_str(), at + 3, std::min(each, kLong - at)});
    }
    const size_t queued = device_.queued();
    copy::FileBatch batch(copies);
    OneAllocation destinations;
    EXPECT_EQ(batch.prepare([](const FileCopy&) { return Error::Ok; }), Error::Ok);
    EXPECT_TRUE(*batch.upload(area, channel_, destinations));
    finish();
    EXPECT_TRUE(on_device == Bytes(contents.begin() + 3, contents.end())) << each;
    EXPECT_LT(device_.queued() - queued, 3 * kLong / copy::kPieceSize) << each;
  }
  unlink(path.c_str());
}

TEST_F(CopyEngine, ThousandsOfSmallCopiesTakeAFewScatters) {
  const Bytes expected = random_bytes(3 * kMiB);
  Bytes source(expected.size());
  Bytes on_device(expected.size());
  Bytes back(expected.size());
  device_.queue([&] { std::memcpy(source.data(), expected.data(), expected.size()); });
  ASSERT_TRUE(*move_packed(true, on_device, source));
  ASSERT_TRUE(*move_packed(false, back, on_device));
  EXPECT_TRUE(back == expected);
  EXPECT_LT(device_.queued(), 100U);
}

TEST_F(CopyEngine, ADeviceThatCannotScatterIsLeftItsBatch) {
  device_.refuse_to_scatter();
  Bytes on_device(kMiB);
  const Result<bool> moved = move_packed(true, on_device, random_bytes(kMiB));
  EXPECT_TRUE(moved.ok() && !*moved);
  EXPECT_EQ(device_.queued(), 0U);
}

TEST_F(CopyEngine, WithNoPinnedMemoryItQueuesNothingAndDoesNotKeepTrying) {
  device_.refuse_to_pin();
  Bytes on_device(100);
  for (int attempt = 0; attempt < 10; ++attempt) {
    const Result<bool> staged = upload(on_device, random_bytes(100));
    EXPECT_TRUE(staged.ok() && !*staged);
  }
  EXPECT_EQ(device_.queued(), 0U);
  EXPECT_EQ(device_.pin_attempts(), 1);
}

TEST_F(CopyEngine, AFailureLeavesNoWorkQueuedAndTheRingUsable) {
  const Bytes source = random_bytes(kLong);
  Bytes on_device(kLong);
  device_.fail_after(2);
  EXPECT_EQ(upload(on_device, source).error(), Error::Internal);
  EXPECT_STREQ(last_error_message(), "the link is down");
  EXPECT_EQ(device_.done(), device_.queued());
  device_.repair();
  ASSERT_TRUE(*upload(on_device, source));
  finish();
  EXPECT_TRUE(on_device == source);
}

TEST_F(CopyEngine, ARingPassesToAnotherDeviceOnlyWhenItIsIdle) {
  LazyDevice other;
  const Bytes source = random_bytes(100);
  Bytes on_device(100);
  const auto upload_to_other = [&] {
    return *copy::upload_pageable(area, {other, nullptr}, {on_device.data(), source.data(), 100});
  };
  ASSERT_TRUE(upload_to_other());
  EXPECT_FALSE(*upload(on_device, source));
  EXPECT_EQ(other.synchronize(nullptr), Error::Ok);
  EXPECT_TRUE(*upload(on_device, source));
  EXPECT_EQ(other.events(), 0);
  finish();
  // The memory goes back through the device that pinned it, which keeps the counts simple.
  ASSERT_TRUE(upload_to_other());
  EXPECT_EQ(area.trim(), Error::Ok);
  EXPECT_EQ(other.done(), other.queued());
  EXPECT_EQ(other.pinned_bytes(), 0U);
}

}  // namespace
}  // namespace millpond::test
