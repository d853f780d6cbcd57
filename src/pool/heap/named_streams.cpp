#include "pool/heap/named_streams.h"

#include "pool/heap/free_path.h"

namespace millpond::pool {

Result<Address> NamedStreams::allocate(const std::shared_ptr<Arena>& arena,
                                       Arena::NamedStream& stream, size_t size, size_t alignment,
                                       DeviceLock& lock) {
  MILLPOND_TRY(sleep_.require_awake());
  Request request{.size = size,
                  .alignment = alignment,
                  .cache = stream.cache,
                  .site = {.arena = arena, .cache = stream.cache, .stream = &stream}};
  Address address = placer_.take_own(request);
  if (address == 0 && arena->inherit(stream)) {
    address = placer_.take_own(request);
  }
  if (address != 0 || (address = placer_.place_without_driver(request).address) != 0) {
    return address;
  }
  ++stream.users;
  const Result<Address> served =
      catch_host_exhaustion([&]() DEVICE_LOCKED { return miss_path_.serve(request, lock); });
  --stream.users;
  return served;
}

Error NamedStreams::free(Address address, const std::shared_ptr<Arena>& arena) {
  TrackedBlock* block = tracked_.track(address);
  if (block == nullptr) {
    return not_live(address, "free");
  }
  if (Arena::NamedStream* stream = arena != nullptr ? arena->stream_with(*block->payer) : nullptr;
      stream != nullptr && block->arena == nullptr) {
    TrackedBlocks::adopt(*block, arena, *stream);
  }
  tracked_.free_on_its_stream(address);
  return Error::Ok;
}

}  // namespace millpond::pool
