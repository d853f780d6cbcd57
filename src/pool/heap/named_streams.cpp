#include "pool/heap/named_streams.h"

namespace millpond::pool {

Result<Request> NamedStreams::request_for(const std::shared_ptr<Arena>& arena,
                                          Arena::StreamName name, size_t size, size_t alignment) {
  MILLPOND_TRY(sleep_.require_awake());
  name.is_small = size <= Arena::kMaxSmallBlock;
  const Result<Arena::NamedStream*> stream = arena->stream(name);
  MILLPOND_TRY(stream.error());
  return Request{.size = size,
                 .alignment = alignment,
                 .cache = (*stream)->cache,
                 .site = {.arena = arena, .cache = (*stream)->cache, .stream = *stream}};
}

Result<Address> NamedStreams::reuse(const std::shared_ptr<Arena>& arena, Arena::StreamName name,
                                    size_t size, size_t alignment) {
  Result<Request> request = request_for(arena, name, size, alignment);
  MILLPOND_TRY(request.error());
  return placer_.take_own(*request);
}

Result<Address> NamedStreams::allocate(const std::shared_ptr<Arena>& arena, Arena::StreamName name,
                                       size_t size, size_t alignment, DeviceLock& lock) {
  Result<Request> request = request_for(arena, name, size, alignment);
  MILLPOND_TRY(request.error());
  Address address = placer_.take_own(*request);
  if (address == 0 && arena->inherit(*request->site.stream)) {
    address = placer_.take_own(*request);
  }
  address = address != 0 ? address : placer_.place_without_driver(*request).address;
  return address != 0 ? address : miss_path_.serve(*request, lock);
}

Checkpoint NamedStreams::checkpoint(const std::shared_ptr<Arena>& arena,
                                    std::span<void* const> blocks) const {
  Checkpoint checkpoint(arena);
  for (const void* block : blocks) {
    const auto found = tracked_.live().find(to_address(block));
    if (found != tracked_.live().end() && found->second.arena == arena) {
      checkpoint.add(found->first, found->second);
    }
  }
  return checkpoint;
}

void NamedStreams::undo(const Checkpoint& checkpoint) {
  for (const Checkpoint::Block& block : checkpoint.blocks()) {
    tracked_.free_on_its_stream(block.address);
  }
}

}  // namespace millpond::pool
