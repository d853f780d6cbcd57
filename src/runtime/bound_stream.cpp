#include <millpond/bound_stream.h>

#include <memory>
#include <utility>

#include "runtime/built_in.h"

namespace millpond {

struct detail::Binding {
  explicit Binding(pool::DevicePool& owner) : pool(&owner), stream(owner.make_binding()) {}

  pool::DevicePool* pool;
  pool::Binding stream;
};

namespace {

Error not_bound() { return fail(Error::InvalidState, "this BoundStream is empty or moved from"); }

void announce(detail::Binding* binding, bool begins) {
  if (binding == nullptr) {
    report(not_bound());
  } else {
    binding->stream.set_capturing(begins);
  }
}

}  // namespace

Result<BoundStream> BoundStream::bind(Device device, Stream stream) {
  return catch_host_exhaustion([&]() -> Result<BoundStream> {
    const Result<pool::DevicePool*> pool = runtime::built_in_pool(device);
    MILLPOND_TRY(pool.error());
    auto binding = std::make_unique<detail::Binding>(**pool);
    MILLPOND_TRY(binding->stream.start(stream.handle()));
    return BoundStream(binding.release());
  });
}

BoundStream::~BoundStream() { delete binding_; }

BoundStream::BoundStream(BoundStream&& other) noexcept
    : binding_(std::exchange(other.binding_, nullptr)) {}

BoundStream& BoundStream::operator=(BoundStream&& other) noexcept {
  BoundStream taken(std::move(other));
  std::swap(binding_, taken.binding_);
  return *this;
}

Result<void*> BoundStream::allocate(size_t nbytes, size_t alignment) {
  if (binding_ == nullptr) [[unlikely]] {
    return not_bound();
  }
  return binding_->pool->allocate(nbytes, alignment, binding_->stream);
}

void BoundStream::deallocate(void* ptr) {
  if (binding_ != nullptr) [[likely]] {
    report(binding_->pool->deallocate(ptr, binding_->stream));
  } else if (ptr != nullptr) {
    report(not_bound());
  }
}

void BoundStream::begin_capture() { announce(binding_, true); }

void BoundStream::end_capture() { announce(binding_, false); }

}  // namespace millpond
