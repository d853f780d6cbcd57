#include "pool/lanes.h"

#include <mutex>

#include "core/containers.h"
#include "core/failure.h"

namespace millpond::pool {

Lanes::Lanes(BlockMap& labels, const SlabZone& slab_zone, Fences& fences, LiveGauge& gauge)
    : labels_(labels), slab_zone_(slab_zone), fences_(fences), gauge_(gauge) {
  (void)next_spare();
  shared_ = &start(Lane::Role::kShared);
  (void)next_spare();
  quarantine_ = &start(Lane::Role::kQuarantine);
  active_.push_back(quarantine_);
  // The quarantine takes the frees that find the host out of memory.
  constexpr size_t kEmergencyFrees = 256;
  quarantine_->heap.reserve(kEmergencyFrees);
  quarantine_->strays.reserve(kEmergencyFrees);
}

Result<Lane*> Lanes::next_spare() {
  if (spares_.empty()) {
    const size_t id = all_.size();
    if (id == kChunk * kChunk) {
      return fail(Error::MemoryAllocationFailed,
                  "%zu streams hold freed memory, which is the most a pool can track; call trim",
                  id);
    }
    if (id / kChunk == chunks_.size()) {
      chunks_.push_back(std::make_unique<Chunk>());
      directory_[id / kChunk].store(chunks_.back().get(), std::memory_order_release);
    }
    // Room for every lane, so that retiring one never throws.
    reserve_more(spares_, id + 1);
    all_.push_back(std::make_unique<Lane>(static_cast<CacheId>(id), labels_, slab_zone_,
                                          slab_store_, fences_, gauge_));
    spares_.push_back(all_.back().get());
    (*chunks_.back())[id % kChunk].store(spares_.back(), std::memory_order_release);
  }
  return spares_.back();
}

Lane& Lanes::start(Lane::Role role) {
  Lane& lane = *spares_.back();
  spares_.pop_back();
  lane.role = role;
  lane.of_framework = false;
  lane.lost_bytes = 0;
  lane.share_policy = {};
  lane.last_thread = nullptr;
  lane.quiet = false;
  lane.heap.forget_top();
  return lane;
}

Result<Lane*> Lanes::make_graph_lane() {
  const Result<Lane*> spare = next_spare();
  MILLPOND_TRY(spare.error());
  const std::lock_guard guard((*spare)->lock);
  return &start(Lane::Role::kGraph);
}

void Lanes::remember(uintptr_t key, Lane& lane) {
  const size_t first = hint_index(key);
  Hint* choice = &hints_[first + evictions_++ % kProbes];
  for (size_t index = first + kProbes; index-- > first;) {
    const uintptr_t there = hints_[index].key.load(std::memory_order_relaxed);
    if (there == key || there == 0) {
      choice = &hints_[index];
    }
    if (there == key) {
      break;
    }
  }
  choice->lane.store(&lane, std::memory_order_release);
  choice->key.store(key, std::memory_order_release);
}

void Lanes::detach(Lane& lane) {
  by_key_.erase(lane.key);
  const size_t first = hint_index(lane.key);
  for (size_t index = first; index < first + kProbes; ++index) {
    if (hints_[index].key.load(std::memory_order_relaxed) == lane.key) {
      hints_[index].key.store(0, std::memory_order_relaxed);
    }
  }
  lane.key = 0;
  lane.recordable = false;
  lane.role = Lane::Role::kDetached;
}

Result<LaneVisit> Lanes::visit(StreamHandle stream, const StreamState& state) {
  if (const auto found = by_key_.find(state.key); found != by_key_.end()) {
    Lane& lane = *found->second;
    const std::lock_guard guard(lane.lock);
    if (lane.stream_id == state.id) {
      remember(state.key, lane);
      return LaneVisit(lane);
    }
    if (lane.timeline.needs_seal() && !lane.of_framework) {
      young_frees_ = std::min(young_frees_ * 8, 1U << 24);
    }
    detach(lane);
  }
  const Result<Domain> domain = state.of_framework ? Domain{} : fences_.domain_of(stream);
  MILLPOND_TRY(domain.error());
  const Result<Lane*> spare = next_spare();
  MILLPOND_TRY(spare.error());
  reserve_more(active_, 1);
  by_key_.emplace(state.key, *spare);

  const std::lock_guard guard((*spare)->lock);
  Lane& lane = start(Lane::Role::kStream);
  active_.push_back(&lane);
  lane.key = state.key;
  lane.stream_id = state.id;
  lane.of_framework = state.of_framework;
  lane.stream = state.of_framework ? nullptr : stream;
  lane.recordable = !state.of_framework && !fences_.streams_can_die();
  lane.timeline.set_domain(*domain);
  // No device-wide fence covers a stream of another context, so it must seal every free.
  lane.seal_policy.start(*domain != nullptr ? EventPolicy::kForEver : young_frees_);
  remember(state.key, lane);
  return LaneVisit(lane);
}

void Lanes::retire(Lane& lane) {
  if (lane.role == Lane::Role::kStream) {
    detach(lane);
  }
  lane.role = Lane::Role::kSpare;
  spares_.push_back(&lane);
}

void Lanes::prune() {
  std::erase_if(active_, [](const Lane* lane) { return lane->role == Lane::Role::kSpare; });
}

size_t Lanes::live_bytes() const {
  size_t bytes = 0;
  for (const auto& lane : all_) {
    bytes += lane->account.live();
  }
  return bytes;
}

}  // namespace millpond::pool
