// A framework's streams take turns at requests, while the device lags the host.

#include <deque>
#include <map>
#include <random>

#include "paper_device.h"
#include "pool/device/device_pool.h"
#include "support/checks.h"

namespace millpond::pool {
namespace {

/// What PyTorch's expandable segments reserve for the large blocks of one stream: the best fit in
/// one range, which grows at its end.
class Expandable {
 public:
  size_t allocate(size_t size) {
    std::pair<size_t, size_t> best{SIZE_MAX, 0};
    size_t from = 0;
    for (const auto& [start, end] : blocks_) {
      best = start - from >= size ? std::min(best, {start - from, from}) : best;
      from = end;
    }
    const size_t start = best.first != SIZE_MAX ? best.second : from;
    blocks_[start] = start + size;
    reserved_ = std::max(reserved_, (start + size + kPage - 1) / kPage * kPage);
    return start;
  }
  void free(size_t start) { blocks_.erase(start); }
  [[nodiscard]] size_t reserved() const { return reserved_; }

 private:
  static constexpr size_t kPage = 20 * kMiB;
  std::map<size_t, size_t> blocks_;
  size_t reserved_ = 0;
};

class Server {
 public:
  static constexpr size_t kStreams = 3;

  /// An event completes `lag` calls after it was recorded.
  Server(size_t lag, uint32_t seed) : lag_(lag), pool_({}, pages_, &pages_, fences_) {
    std::mt19937 random(seed);
    for (size_t& unit : units_) {
      unit = (1 + random() % 4000) * 8 * kKiB;
    }
    fences_.reached = lag == 0 ? UINT64_MAX : 0;
  }

  PoolStats round() {
    for (size_t request = 0; request < units_.size(); ++request) {
      serve(request % kStreams, units_.at(request));
    }
    EXPECT_OK(pool_.validate());
    return *pool_.stats();
  }

  [[nodiscard]] size_t expandable_bytes() const {
    return peers_[0].reserved() + peers_[1].reserved() + peers_[2].reserved();
  }

 private:
  // Layers whose temporaries are multiples of `unit`, each outliving the next few.
  void serve(size_t stream, size_t unit) {
    const FrameworkStream name{static_cast<StreamHandle>(to_pointer(64)), stream + 1};
    std::deque<std::pair<void*, size_t>> live;
    Expandable& peer = peers_.at(stream);
    const auto free_oldest = [&] {
      EXPECT_OK(pool_.deallocate(live.front().first, name, false));
      peer.free(live.front().second);
      live.pop_front();
      tick();
    };
    for (int layer = 0; layer < 12; ++layer) {
      for (const size_t multiple : {1U, 3U, 1U, 1U, 4U, 4U, 1U}) {
        live.emplace_back(*pool_.allocate(multiple * unit, 512, name),
                          peer.allocate(multiple * unit));
        tick();
        if (live.size() > 3) {
          free_oldest();
        }
      }
    }
    while (!live.empty()) {
      free_oldest();
    }
  }

  void tick() {
    recorded_.push_back(fences_.records);
    if (recorded_.size() > lag_) {
      fences_.reached = std::max(fences_.reached, recorded_.front());
      recorded_.pop_front();
    }
  }

  size_t lag_;
  PaperPages pages_;
  PaperFences fences_;
  DevicePool pool_;
  std::array<size_t, 12> units_{};
  std::array<Expandable, kStreams> peers_;
  std::deque<uint64_t> recorded_;
};

TEST(Sharing, StreamsNeedOnlyOnePeakIfTheDeviceKeepsUp) {
  for (uint32_t seed = 0; seed < 8; ++seed) {
    Server server(0, seed);
    server.round();
    const PoolStats stats = server.round();
    EXPECT_LE(stats.peak_reserved_bytes, stats.peak_live_bytes / 10 * 12) << seed;
  }
}

TEST(Sharing, StreamsAreAsTightAsExpandableSegmentsAndSettleIfTheDeviceLags) {
  for (uint32_t seed = 0; seed < 24; ++seed) {
    for (const size_t lag : {10U, 100U, 300U, 1000U}) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", lag " << lag);
      Server server(lag, seed);
      PoolStats before;
      for (int round = 0; round < 8; ++round) {
        before = server.round();
      }
      const PoolStats after = server.round();
      EXPECT_LE(after.peak_reserved_bytes, server.expandable_bytes() / 100 * 102 + 16 * kMiB);
      EXPECT_EQ(after.memory_calls, before.memory_calls);
    }
  }
}

}  // namespace
}  // namespace millpond::pool
