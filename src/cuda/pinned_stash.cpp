#include "cuda/pinned_stash.h"

#include "cuda/pinned.h"
#include "cuda/scopes.h"

namespace millpond::cuda {

Result<pool::Address> PinnedStash::allocate(size_t size) {
  // In the context, so that starting the pinned pool makes none on another device.
  const Result<pool::Pool*> pinned = in_context(context_, pinned_pool);
  MILLPOND_TRY(pinned.error());
  const Result<void*> block = (*pinned)->allocate(size, pool::kMinAlignment);
  MILLPOND_TRY(block.error());
  return pool::to_address(*block);
}

void PinnedStash::deallocate(pool::Range range) {
  report(free_pinned(pool::to_pointer(range.start)));
}

Error PinnedStash::queue_copy(pool::Address to, pool::Address from, size_t size) {
  if (stream_ == nullptr) {
    MILLPOND_TRY(call_safely(context_, "cuStreamCreate", [&](const Driver& cu) {
      return cu.stream_create(&stream_, CU_STREAM_NON_BLOCKING);
    }));
  }
  return call_safely(context_, "cuMemcpyAsync",
                     [&](const Driver& cu) { return cu.memcpy_async(to, from, size, stream_); });
}

Error PinnedStash::wait() {
  return stream_ == nullptr ? Error::Ok : relaxed([&] { return synchronize(stream_); });
}

}  // namespace millpond::cuda
