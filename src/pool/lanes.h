#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "pool/lane.h"

namespace millpond::pool {

/// Keeps a lane from being recycled. Made under the lane's lock.
class LaneVisit {
 public:
  LaneVisit() = default;
  explicit LaneVisit(Lane& lane) : lane_(&lane) { lane.visitors.fetch_add(1); }
  LaneVisit(LaneVisit&& other) noexcept : lane_(std::exchange(other.lane_, nullptr)) {}
  LaneVisit& operator=(LaneVisit&&) = delete;
  ~LaneVisit() {
    if (lane_ != nullptr) {
      lane_->visitors.fetch_sub(1);
    }
  }
  Lane& operator*() const { return *lane_; }

 private:
  Lane* lane_ = nullptr;
};

/// All of a pool's lanes, and which stream each serves. The pool's mutex guards it, except where a
/// function says otherwise.
class Lanes {
 public:
  Lanes(BlockMap& labels, const SlabZone& slab_zone, Fences& fences, LiveGauge& gauge);

  // These four take no lock.
  [[nodiscard]] Lane& shared() const { return *shared_; }
  [[nodiscard]] Lane& quarantine() const { return *quarantine_; }
  [[nodiscard]] Lane& by_id(CacheId id) const {
    return *(*directory_[id / kChunk].load(std::memory_order_acquire))[id % kChunk].load(
        std::memory_order_acquire);
  }
  /// Probably the lane for `key`, or null: the caller checks under the lane's lock.
  [[nodiscard]] Lane* guess(uintptr_t key) const {
    const size_t first = hint_index(key);
    for (size_t index = first; index < first + kProbes; ++index) {
      if (hints_[index].key.load(std::memory_order_acquire) == key) {
        return hints_[index].lane.load(std::memory_order_acquire);
      }
    }
    return nullptr;
  }

  /// The lane of a stream that is not capturing, made if need be. `state` has its id.
  Result<LaneVisit> visit(StreamHandle stream, const StreamState& state);

  /// Whether the lane for this key serves a stream with another id.
  [[nodiscard]] bool has_passed_on(const StreamState& state) const {
    const auto found = by_key_.find(state.key);
    return found != by_key_.end() && found->second->stream_id != state.id;
  }

  Result<Lane*> make_graph_lane();

  /// Recycles an empty, idle lane, whose lock the caller holds.
  void retire(Lane& lane);

  /// The quarantine, and every kStream and kDetached lane. `prune` drops those retired since.
  [[nodiscard]] const std::vector<Lane*>& active() const { return active_; }
  void prune();
  [[nodiscard]] const std::vector<std::unique_ptr<Lane>>& all() const { return all_; }

  [[nodiscard]] size_t live_bytes() const;

 private:
  static constexpr size_t kChunk = 256;
  static constexpr unsigned kHintBits = 9;
  static constexpr size_t kProbes = 4;
  using Chunk = std::array<std::atomic<Lane*>, kChunk>;

  struct Hint {
    std::atomic<uintptr_t> key{0};
    std::atomic<Lane*> lane{nullptr};
  };

  static size_t hint_index(uintptr_t key) { return key * 0x9E3779B97F4A7C15 >> (64 - kHintBits); }
  void remember(uintptr_t key, Lane& lane);
  void detach(Lane& lane);
  /// Leaves the lane last in `spares_`, so that a failure before it is used loses nothing.
  Result<Lane*> next_spare();
  Lane& start(Lane::Role role);

  std::array<Hint, (1U << kHintBits) + kProbes> hints_;
  std::array<std::atomic<Chunk*>, kChunk> directory_{};
  Lane* shared_ = nullptr;
  Lane* quarantine_ = nullptr;

  alignas(64) BlockMap& labels_;
  const SlabZone& slab_zone_;
  Fences& fences_;
  LiveGauge& gauge_;
  SlabStore slab_store_;
  std::vector<std::unique_ptr<Chunk>> chunks_;
  std::vector<std::unique_ptr<Lane>> all_;
  std::vector<Lane*> active_;
  std::vector<Lane*> spares_;
  std::unordered_map<uintptr_t, Lane*> by_key_;
  size_t evictions_ = 0;
  /// How many frees a new raw stream seals one by one. It rises when streams die holding more.
  uint32_t young_frees_ = 256;
};

}  // namespace millpond::pool
