#include "pool_state.h"

#include <algorithm>

#include "tensor_memory.h"

namespace millpond::torch {
namespace {

struct Checkpoint final : AllocatorState {
  c10::DeviceIndex device = 0;
  c10::MempoolId_t id;
  std::vector<Block> blocks;
  std::weak_ptr<detail::PrivateArena> arena;
  std::shared_ptr<detail::ArenaCheckpoint> places;
};

}  // namespace

std::shared_ptr<AllocatorState> take_checkpoint(c10::DeviceIndex device, c10::MempoolId_t id) {
  TensorMemory& memory = TensorMemory::instance();
  auto checkpoint = std::make_shared<Checkpoint>();
  checkpoint->device = device;
  checkpoint->id = id;
  const PrivatePool& pool = memory.pools.find(device, id);
  checkpoint->blocks = memory.books.blocks_of(&pool);
  std::vector<void*> starts;
  for (const Block& block : checkpoint->blocks) {
    starts.push_back(block.data);
  }
  checkpoint->arena = pool.arena;
  checkpoint->places = checked(checkpoint_arena(*pool.arena, starts));
  return checkpoint;
}

CheckpointDelta rewind_to(const AllocatorState* checkpoint, c10::DeleterFnPtr deleter) {
  const auto* ours = dynamic_cast<const Checkpoint*>(checkpoint);
  TORCH_CHECK(ours != nullptr, "the checkpoint was not made by this allocator");
  TensorMemory& memory = TensorMemory::instance();
  TORCH_CHECK(memory.pools.users(ours->device, ours->id) != 0 && !ours->arena.expired(),
              "the checkpoint's memory pool has been released");
  PrivatePool& pool = memory.pools.find(ours->device, ours->id);

  CheckpointDelta delta;
  for (const Block& block : memory.books.blocks_of(&pool)) {
    memory.deallocate(block.data);
    delta.ptrs_freed.push_back(block.data);
  }
  memory.settle(WaitingRoom::Effort::kWait);
  memory.pools.rewind(pool, *ours->places, ours->blocks.size());
  for (Block block : ours->blocks) {
    block.pool = &pool;
    block.era = 0;
    if (memory.history.is_on()) {
      memory.history.record(TraceEntry::ALLOC, block);
    }
    memory.books.add(Block(block));
    delta.dataptrs_allocd.emplace_back(block.data, block.data, deleter, block.stream.device());
  }
  return delta;
}

bool holds_exactly(c10::DeviceIndex device, c10::MempoolId_t id,
                   const std::unordered_set<void*>& blocks) {
  TensorMemory& memory = TensorMemory::instance();
  const std::vector<Block> live = memory.books.blocks_of(&memory.pools.find(device, id));
  return live.size() == blocks.size() &&
         std::all_of(live.begin(), live.end(),
                     [&](const Block& block) { return blocks.contains(block.data); });
}

}  // namespace millpond::torch
