// Taking memory and giving it back.

#include <algorithm>

#include "model/program.h"

namespace millpond::model {
namespace {

constexpr const char* kProgramTag = "program";

bool through_binding(const Queue* queue, bool raw) {
  return queue != nullptr && !raw && !queue->bindings.empty();
}

size_t serial_of(const Queue* queue) { return queue == nullptr ? 0 : queue->serial; }

}  // namespace

void Program::locate(Block& block) {
  block.extents = fake_cuda::physical_extents(block.range());
  require(!block.extents.empty(), "a block is mapped");
  for (const fake_cuda::Extent extent : block.extents) {
    const auto next = occupied_.lower_bound(extent.start + extent.bytes);
    require(next == occupied_.begin() || std::prev(next)->second <= extent.start,
            "live blocks share no physical byte");
    occupied_[extent.start] = extent.start + extent.bytes;
  }
}

BlockRef Program::adopt(void* data, size_t bytes, size_t alignment, int device) {
  auto block = std::make_shared<Block>();
  block->serial = ++serials_;
  block->data = data;
  block->bytes = bytes;
  block->device = device;
  note("  b%zu at %p", block->serial, data);
  require(reinterpret_cast<uintptr_t>(data) % alignment == 0, "a block is aligned");
  locate(*block);
  return blocks.emplace_back(std::move(block));
}

BlockRef Program::allocate(Queue* queue, size_t bytes, size_t alignment, bool raw) {
  if (queue == nullptr ? !captures_.empty() : !usable(*queue)) {
    return nullptr;
  }
  const int device = queue != nullptr ? queue->device : current_ % device_count;
  const bool bound = through_binding(queue, raw);
  note("allocate %zu, aligned to %zu, on s%zu%s", bytes, alignment, serial_of(queue),
       bound ? " (bound)" : "");
  Result<void*> result = Error::Internal;
  const auto request = [&] {
    if (bound) {
      result = queue->bindings.back().allocate(bytes, alignment);
    } else if (queue != nullptr) {
      result = allocator().allocate_async(bytes, device, queue->handle, alignment);
    } else {
      result = allocator().allocate(bytes, device == current_ ? -1 : device, alignment);
    }
  };
  const bool faulted = call(MayBlock::Yes, request);
  if (!result.ok() && !faulted) {
    require(result.error() == Error::MemoryAllocationFailed,
            "only a lack of memory fails a request", last_error_message());
    ++refusals;
    if (captures_.empty() && library.struck() == nullptr) {
      trim(device);
      call(MayBlock::Yes, request);
      require(!result.ok(), "the pool uses all that it has before refusing");
    }
  }
  if (!result.ok()) {
    return nullptr;
  }

  BlockRef block = adopt(*result, bytes, alignment, device);
  block->coarse = alignment > DeviceAllocator::kDefaultAlignment ||
                  (queue != nullptr && queue->capture != nullptr);
  if (queue == nullptr) {
    fake_cuda::host_write(block->range());
    return block;
  }
  if (queue->capture != nullptr) {
    involve(block, *queue->capture);
  }
  use(block, *queue, Access::Write);
  return block;
}

BlockRef Program::allocate_pinned(size_t bytes) {
  if (!captures_.empty()) {
    return nullptr;
  }
  note("allocate %zu pinned", bytes);
  Result<void*> result = Error::Internal;
  if (!attempt(MayBlock::Yes,
               [&] { return (result = allocator().allocate_host(bytes)).error(); })) {
    return nullptr;
  }
  BlockRef block = adopt(*result, bytes, DeviceAllocator::kDefaultAlignment, Block::kPinned);
  fake_cuda::host_write(block->range());
  return block;
}

LibraryCalls::Outcome Program::call_free(void* data, int device, Queue* queue, bool raw) {
  make_current(current_);
  return library.call(debug_mode_ ? MayBlock::Yes : MayBlock::No, [&] {
    if (device == Block::kPinned) {
      allocator().deallocate_host(data);
    } else if (through_binding(queue, raw)) {
      queue->bindings.back().deallocate(data);
    } else if (queue != nullptr) {
      allocator().deallocate_async(data, device, queue->handle);
    } else {
      allocator().deallocate(data, device);
    }
  });
}

void Program::free(const BlockRef& block, Queue* queue, bool raw) {
  if (block == nullptr || !block->live) {
    return;
  }
  if (block->device == Block::kPinned) {
    queue = nullptr;
  }
  if (queue != nullptr && queue->capture != nullptr) {
    if (!reachable(block, *queue)) {
      return;
    }
    // A capturing stream cannot wait for work outside, so the host does.
    for (const Use& use : block->outside.before_free) {
      if (use.serial != queue->serial) {
        wait_on_host(use);
      }
    }
    involve(block, *queue->capture);
    wait_for(block->captured.before_free, *queue);
  } else if (queue != nullptr) {
    if (!usable(*queue) || queue->device != block->device) {
      return;
    }
    wait_for(block->outside.before_free, *queue);
  }
  note("free b%zu on s%zu%s", block->serial, serial_of(queue),
       through_binding(queue, raw) ? " (bound)" : "");
  const std::vector<fake_cuda::Extent> extents = fake_cuda::physical_extents(block->range());
  require(std::ranges::equal(extents, block->extents, {}, &fake_cuda::Extent::start,
                             &fake_cuda::Extent::start),
          "live data never moves");
  for (const fake_cuda::Extent extent : extents) {
    occupied_.erase(extent.start);
  }
  block->live = false;
  std::erase(blocks, block);

  const LibraryCalls::Outcome outcome = call_free(block->data, block->device, queue, raw);
  if (outcome.faulted) {
    note("  %s failed", library.struck());
  }
  if (outcome.reports != 0) {
    require(outcome.faulted, "a legal free logs nothing", library.last_report());
    // The block may have stayed live. If not, this is a harmless double free.
    call_free(block->data, block->device, queue, raw);
  }
}

void Program::free_wrongly(Mistake mistake, const BlockRef& block, Queue* queue) {
  if (block == nullptr || (queue != nullptr && !reachable(block, *queue))) {
    return;
  }
  void* data = this;
  if (mistake == Mistake::DoubleFree) {
    free(block, queue);
    data = block->data;
  } else if (mistake == Mistake::InteriorPointer && block->bytes > 1) {
    data = static_cast<char*>(block->data) + (block->bytes > 256 ? 256 : 1);
  }
  note("wrongly free %p on s%zu", data, serial_of(queue));
  require(call_free(data, block->device, queue, false).reports != 0, "a wrong free is reported");
}

void Program::trim(int device) {
  // A capture on another device has not used this pool.
  if (device_count == 1 || captures_.empty()) {
    note("trim device %d", device);
    attempt(MayBlock::Yes, [&] { return millpond::trim(cuda_device(device)); });
  }
}

void Program::set_limit(int device, size_t bytes) {
  if (device_count != 1 && !captures_.empty()) {
    return;
  }
  note("limit device %d to %zu", device, bytes);
  const size_t before = pool_stats(cuda_device(device))->limit_bytes;
  Error error = Error::Ok;
  const bool faulted =
      call(MayBlock::Yes, [&] { error = set_memory_limit(cuda_device(device), bytes); });
  require(error == Error::Ok || faulted ||
              (error == Error::InvalidState && fake_cuda::physical_bytes(device) > bytes),
          "a limit is refused only if the pool holds more", last_error_message());
  require(pool_stats(cuda_device(device))->limit_bytes == (error == Error::Ok ? bytes : before),
          "the limit in force is the last one accepted");
}

void Program::toggle_tag() {
  note("turn the tag %s", current_tag() == nullptr ? "on" : "off");
  require(set_current_tag(current_tag() == nullptr ? kProgramTag : nullptr) == Error::Ok,
          "a tag is set");
  has_tagged_ = true;
}

void Program::sleep_and_wake(int device, Contents contents) {
  const Device gpu = cuda_device(device);
  if (!has_tagged_ || !captures_.empty() || !tag_stats(gpu, kProgramTag).ok()) {
    return;
  }
  note("sleep and wake on device %d, %s", device,
       contents == Contents::Keep ? "keeping" : "dropping");
  const auto sleep = [&] {
    // The tag may be empty.
    return detail::sleep_tag_or_warn(gpu, kProgramTag, contents == Contents::Keep).error();
  };
  const auto wake = [&] { return wake_tag(gpu, kProgramTag); };
  require(attempt(MayBlock::Yes, sleep) || attempt(MayBlock::Yes, sleep), "a tag sleeps");
  require(tag_stats(gpu, kProgramTag)->reserved_bytes == 0, "a sleeping tag has no memory");
  require(attempt(MayBlock::Yes, wake) || attempt(MayBlock::Yes, wake), "a tag wakes");
  occupied_.clear();
  for (const BlockRef& block : blocks) {
    locate(*block);
  }
}

}  // namespace millpond::model
