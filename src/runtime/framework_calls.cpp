#include <millpond/detail/framework_calls.h>

#include "backend/announcements.h"
#include "runtime/built_in.h"

namespace millpond::detail {
namespace {

// No handle or address has these bits, so a framework's cache is never a plain stream's.
constexpr unsigned kFrameworkShift = 60;
constexpr uintptr_t kLasting = uintptr_t{1} << 63;

uintptr_t key_for(Framework framework, uintptr_t stream_key) {
  return stream_key | uintptr_t{static_cast<uint8_t>(framework)} << kFrameworkShift;
}

template <typename Call>
auto with_gpu(int index, Call call) {
  return runtime::with_pool({DeviceType::CUDA, index}, call);
}

}  // namespace

FrameworkStream name_lasting_stream(Framework framework, Stream stream) noexcept {
  return {stream.handle(), key_for(framework, to_address(stream.handle())) | kLasting};
}

Result<FrameworkStream> name_stream(Framework framework, int index, Stream stream) noexcept {
  return with_gpu(index, [&](pool::DevicePool& pool) -> Result<FrameworkStream> {
    backend::StreamState seen;
    MILLPOND_TRY(pool.fences().require_health());
    MILLPOND_TRY(pool.fences().inspect(stream.handle(), seen));
    return FrameworkStream{stream.handle(), key_for(framework, seen.key), seen.id, seen.capturing};
  });
}

Error check_context(int index) noexcept {
  return with_gpu(index, [](pool::DevicePool& pool) { return pool.check_caller(); });
}

Error cover_context(int index) noexcept {
  return with_gpu(index, [](pool::DevicePool& pool) { return pool.cover_caller(); });
}

Result<void*> allocate_for(const FrameworkStream& stream, int index, size_t nbytes,
                           size_t alignment) noexcept {
  return with_gpu(index,
                  [&](pool::DevicePool& pool) { return pool.allocate(nbytes, alignment, stream); });
}

void* reuse_for(const FrameworkStream& stream, int index, size_t nbytes,
                size_t alignment) noexcept {
  return *with_gpu(index, [&](pool::DevicePool& pool) -> Result<void*> {
    return pool.reuse(nbytes, alignment, stream);
  });
}

Error deallocate_for(const FrameworkStream& stream, int index, void* ptr,
                     bool may_be_capturing) noexcept {
  const Error error = with_gpu(index, [&](pool::DevicePool& pool) {
    return pool.deallocate(ptr, stream, may_be_capturing);
  });
  report(error);
  return error;
}

Error declare_use(void* ptr, int index, Stream stream) noexcept {
  return with_gpu(index,
                  [&](pool::DevicePool& pool) { return pool.declare_use(ptr, stream.handle()); });
}

Error cover_peer(int index, int peer) noexcept {
  return with_gpu(index, [&](pool::DevicePool& own) {
    return with_gpu(peer, [&](pool::DevicePool& other) {
      return catch_host_exhaustion([&] { return own.fences().cover_peer(other.fences()); });
    });
  });
}

Error trim_device(int index) noexcept {
  return with_gpu(index, [](pool::DevicePool& pool) { return pool.trim_device_memory(); });
}

Error give_back(int index, size_t nbytes) noexcept {
  return with_gpu(index,
                  [=](pool::DevicePool& pool) { return pool.give_back(nbytes, true).error(); });
}

Error prepare_for_capture(int index) noexcept {
  return with_gpu(index, [](pool::DevicePool& pool) { return pool.fence_frees(); });
}

void announce_capture(bool begins) noexcept {
  const std::lock_guard guard(backend::announcements.mutex);
  backend::announcements.count += begins ? 1 : -1;
}

void expect_small_blocks(size_t nbytes) noexcept { pool::expect_small_blocks(nbytes); }

bool is_capture_announced(int index) noexcept {
  return *with_gpu(index, [](pool::DevicePool& pool) -> Result<bool> {
    return pool.fences().has_announced_capture();
  });
}

}  // namespace millpond::detail
