// Kernels and copies on live blocks.

#include <algorithm>
#include <optional>

#include "model/program.h"
#include "support/host_data.h"

namespace millpond::model {
namespace {

/// A later use on a stream stands for its earlier ones.
void add(std::vector<Use>& uses, const Use& use) {
  std::erase_if(uses, [&](const Use& earlier) { return earlier.serial == use.serial; });
  uses.push_back(use);
}

}  // namespace

bool Program::reachable(const BlockRef& block, const Queue& queue) const {
  return block != nullptr && block->live && usable(queue) &&
         (block->device == Block::kPinned ? queue.capture == nullptr
                                          : block->device == queue.device) &&
         (block->capture == nullptr || block->capture == queue.capture);
}

void Program::before_access(Uses& uses, const Queue& queue, bool writes) {
  wait_for(writes ? uses.before_write : uses.before_read, queue);
}

void Program::after_access(Uses& uses, const Queue& queue, bool writes, bool declared) {
  const Use use = mark(queue);
  if (writes) {
    uses.before_read = {use};
    uses.before_write.clear();
  }
  add(uses.before_write, use);
  if (writes && !declared) {
    uses.before_free.clear();
  }
  if (!declared) {
    add(uses.before_free, use);
  }
}

bool Program::declare(const Block& block, const Queue& queue) {
  return block.device != Block::kPinned && attempt(MayBlock::No, [&] {
           return allocator().declare_use(block.data, block.device, queue.handle);
         });
}

void Program::use(const BlockRef& block, Queue& queue, Access access) {
  if (!reachable(block, queue)) {
    return;
  }
  const bool writes = access == Access::Write || access == Access::DeclaredWrite;
  const bool declares = access == Access::DeclaredRead || access == Access::DeclaredWrite;
  note("%s b%zu on s%zu%s", writes ? "write" : "read", block->serial, queue.serial,
       declares ? ", declared" : "");
  if (queue.capture != block->capture) {
    // Declaring it makes the pool keep a block from outside for as long as the graph.
    if (!declare(*block, queue)) {
      return;
    }
    involve(block, *queue.capture);
  }
  Uses& uses = queue.capture != nullptr ? block->captured : block->outside;
  before_access(uses, queue, writes);
  const std::vector<fake_cuda::Range> ranges{block->range()};
  must(writes ? fake_cuda::launch(queue.handle, {}, ranges)
              : fake_cuda::launch(queue.handle, ranges, {}));
  after_access(uses, queue, writes, declares && declare(*block, queue));
}

void Program::copy(const BlockRef& to, const BlockRef& from, Queue& queue) {
  if (!reachable(to, queue) || !reachable(from, queue) || to == from || queue.capture != nullptr ||
      (to->device == Block::kPinned && from->device == Block::kPinned)) {
    return;
  }
  note("copy b%zu to b%zu on s%zu", from->serial, to->serial, queue.serial);
  before_access(to->outside, queue, true);
  before_access(from->outside, queue, false);
  auto function = &DeviceAllocator::copy_device_to_device_async;
  if (from->device == Block::kPinned) {
    function = &DeviceAllocator::copy_host_to_device_async;
  } else if (to->device == Block::kPinned) {
    function = &DeviceAllocator::copy_device_to_host_async;
  }
  // Short, as the bytes really move.
  const size_t bytes = std::min({to->bytes, from->bytes, size_t{4096}});
  attempt(MayBlock::No, [&] {
    return (allocator().*function)(to->data, from->data, bytes, queue.device, queue.handle);
  });
  after_access(to->outside, queue, true, false);
  after_access(from->outside, queue, false, false);
}

void Program::round_trip(const BlockRef& block, Queue* queue, size_t most_bytes,
                         Carriage carriage) {
  if (block == nullptr || block->device == Block::kPinned || !captures_.empty()) {
    return;
  }
  Queue& carrier = queue != nullptr ? *queue : *queues[2 * static_cast<size_t>(block->device)];
  if (!reachable(block, carrier)) {
    return;
  }
  note("round trip through b%zu on s%zu", block->serial, queue != nullptr ? queue->serial : 0);
  const size_t bytes = std::min(block->bytes, most_bytes);
  const test::Bytes sent = test::pattern(bytes, history.size());
  test::Bytes host = sent;
  std::vector<Copy> uploads;
  std::vector<Copy> downloads;
  constexpr size_t kPiece = 3001;
  for (size_t at = 0; carriage == Carriage::Batch && at < bytes; at += kPiece) {
    void* place = static_cast<uint8_t*>(block->data) + at;
    uploads.push_back({place, &host[at], std::min(kPiece, bytes - at)});
    downloads.push_back({&host[at], place, uploads.back().nbytes});
  }
  std::optional<test::ScratchFile> file;
  if (carriage == Carriage::FromFile) {
    file.emplace(sent);
  }
  DeviceAllocator& api = allocator();
  const int device = block->device;
  before_access(block->outside, carrier, true);
  bool copied = attempt(MayBlock::Yes, [&] {
    if (file) {
      return api.copy_file_to_device(block->data, file->path(), 0, bytes, device);
    }
    if (carriage == Carriage::Batch) {
      return api.copy_host_to_device_batch(uploads, device);
    }
    return queue == nullptr ? api.copy_host_to_device(block->data, host.data(), bytes, device)
                            : api.copy_host_to_device_async(block->data, host.data(), bytes, device,
                                                            queue->handle);
  });
  std::memset(host.data(), 0, bytes);
  const auto fetch = [&] {
    if (carriage == Carriage::Batch) {
      return api.copy_device_to_host_batch(downloads, device);
    }
    return queue == nullptr ? api.copy_device_to_host(host.data(), block->data, bytes, device)
                            : api.copy_device_to_host_async(host.data(), block->data, bytes, device,
                                                            queue->handle);
  };
  copied = copied && attempt(MayBlock::Yes, fetch);
  after_access(block->outside, carrier, true, false);
  if (queue != nullptr || !copied) {
    synchronize(carrier);
  }
  require(!copied || host == sent, "bytes come back as they were sent");
}

}  // namespace millpond::model
