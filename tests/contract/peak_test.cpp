// The peak of live bytes when several threads allocate.

#include <atomic>
#include <barrier>
#include <thread>

#include "contract/contract.h"
#include "support/serving.h"

namespace millpond::test {
namespace {

constexpr std::array<const char*, 3> kPeakTags{nullptr, kWeights, kCache};

class Peak : public VirtualContract {
 protected:
  void SetUp() override {
    if (in_debug_mode()) {
      GTEST_SKIP() << "debug mode rounds sizes in its own way";
    }
    VirtualContract::SetUp();
  }
};

/// Makes random calls, in sizes that need no rounding, and knows what is live after each.
class PeakModel {
 public:
  explicit PeakModel(uint32_t seed) : random_(seed) {
    for (size_t i = 0; i < streams_.size(); ++i) {
      clients_.emplace_back(kRoutes[i % kRoutes.size()], streams_[i]);
    }
  }
  ~PeakModel() {
    for (size_t tag = 0; tag < kPeakTags.size(); ++tag) {
      if (groups_[tag].asleep) {
        sleep_or_wake(tag);
      }
    }
  }

  void step() {
    const size_t tag = pick(kPeakTags.size());
    Group& group = groups_[tag];
    const TagScope scope(kPeakTags[tag]);
    Client& client = clients_[pick(clients_.size())];
    Block& block = group.blocks[pick(group.blocks.size())];
    const size_t choice = pick(16);
    if (tag != 0 && choice < (group.asleep ? 8U : 1U)) {
      sleep_or_wake(tag);
    } else if (choice == 1 || (choice == 2 && group.buffer.size() == 3 * kPage)) {
      group.buffer = {};
    } else if (choice == 2 && !group.asleep) {
      grow(group.buffer, kPeakTags[tag]);
    } else if (block.data() != nullptr) {
      client.give_back(block);
    } else if (!group.asleep) {
      block = client.take(size_t{512} << pick(14));
    }
  }

  [[nodiscard]] size_t live_bytes() const {
    size_t sum = 0;
    for (const Group& group : groups_) {
      if (!group.asleep) {
        sum += group.buffer.size();
        for (const Block& block : group.blocks) {
          sum += block.data() != nullptr ? block.size() : 0;
        }
      }
    }
    return sum;
  }

 private:
  struct Group {
    std::array<Block, 6> blocks;
    GrowableBuffer buffer;
    bool asleep = false;
  };

  size_t pick(size_t count) { return random_() % count; }

  static void grow(GrowableBuffer& buffer, const char* tag) {
    if (buffer.data() == nullptr) {
      buffer = growable(0, tag);
    }
    EXPECT_OK(buffer.resize(buffer.size() + kPage));
  }

  void sleep_or_wake(size_t tag) {
    bool& asleep = groups_[tag].asleep;
    asleep = !asleep;
    EXPECT_OK(asleep ? detail::sleep_tag_or_warn(device(), kPeakTags[tag], false).error()
                     : wake_tag(device(), kPeakTags[tag]));
  }

  std::mt19937 random_;
  std::array<OwnedStream, 6> streams_;
  std::vector<Client> clients_;
  std::array<Group, kPeakTags.size()> groups_;
};

TEST_F(Peak, IsExactWhenThreadsTakeTurns) {
  PeakModel model(1);
  for (size_t round = 0; round < 60; ++round) {
    ASSERT_OK(reset_peak_stats(device()));
    size_t peak = model.live_bytes();
    // Only the end is looked at, since a look could put the pool's figure right.
    for (size_t step = 0; step <= round % 20 * 2; ++step) {
      std::thread([&] {
        backend().enter_thread();
        model.step();
      }).join();
      peak = std::max(peak, model.live_bytes());
    }
    const PoolStats now = stats();
    ASSERT_EQ(now.live_bytes, model.live_bytes()) << "round " << round;
    ASSERT_EQ(now.peak_live_bytes, peak) << "round " << round;
  }
}

/// A count and its peak. Relaxed, so that it orders no threads and hides no race.
class PeakCounter {
 public:
  void add() {
    const size_t now = count_.fetch_add(1, std::memory_order_relaxed) + 1;
    for (size_t seen = 0;
         seen < now && !peak_.compare_exchange_weak(seen, now, std::memory_order_relaxed);) {
    }
  }
  void remove() { count_.fetch_sub(1, std::memory_order_relaxed); }
  size_t take_peak() { return peak_.exchange(0); }

 private:
  std::atomic<size_t> count_{0};
  std::atomic<size_t> peak_{0};
};

using PeakStress = Peak;

TEST_F(PeakStress, IsOffByAtMostABlockForEachStreamWhenCallsOverlap) {
  constexpr size_t kStreams = 4;
  constexpr size_t kRounds = 100;
  constexpr size_t kBytes = 16 * kKiB;
  // A block is surely live between its two calls, and perhaps during them.
  PeakCounter surely;
  PeakCounter perhaps;
  std::barrier meeting(kStreams + 1);
  const auto work = [&](uint32_t index) {
    backend().enter_thread();
    std::mt19937 random(index);
    const TagScope scope(index == 0 ? kWeights : nullptr);
    const OwnedStream stream;
    Client client(index % 2 == 0 ? Route::Bound : Route::Raw, stream);
    for (size_t round = 0; round < kRounds; ++round) {
      meeting.arrive_and_wait();
      for (int wave = 0; wave < 4; ++wave) {
        std::vector<Block> blocks(1 + random() % 100);
        for (Block& block : blocks) {
          perhaps.add();
          block = client.take(kBytes);
          surely.add();
        }
        for (Block& block : blocks) {
          surely.remove();
          client.give_back(block);
          perhaps.remove();
        }
      }
      meeting.arrive_and_wait();
    }
  };
  std::array<std::jthread, kStreams> threads;
  for (uint32_t index = 0; index < kStreams; ++index) {
    threads[index] = std::jthread(work, index);
  }
  for (size_t round = 0; round < kRounds; ++round) {
    EXPECT_OK(reset_peak_stats(device()));
    meeting.arrive_and_wait();
    meeting.arrive_and_wait();
    const size_t peak = stats().peak_live_bytes / kBytes;
    EXPECT_GE(peak + kStreams, surely.take_peak()) << "round " << round;
    EXPECT_LE(peak, perhaps.take_peak() + kStreams) << "round " << round;
  }
}

}  // namespace
}  // namespace millpond::test
