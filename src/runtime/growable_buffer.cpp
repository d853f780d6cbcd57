#include <millpond/growable_buffer.h>

#include <memory>
#include <utility>

#include "runtime/owned_region.h"

namespace millpond {

struct detail::Growable {
  runtime::OwnedRegion region;
  size_t capacity = 0;
  size_t size = 0;
};

Result<GrowableBuffer> GrowableBuffer::create(size_t capacity, Device device) {
  return catch_host_exhaustion([&]() -> Result<GrowableBuffer> {
    auto state = std::make_unique<detail::Growable>();
    MILLPOND_TRY(state->region.open(capacity, device, true));
    state->capacity = capacity;
    return GrowableBuffer(state.release());
  });
}

GrowableBuffer::~GrowableBuffer() { delete state_; }

GrowableBuffer::GrowableBuffer(GrowableBuffer&& other) noexcept
    : state_(std::exchange(other.state_, nullptr)) {}

GrowableBuffer& GrowableBuffer::operator=(GrowableBuffer&& other) noexcept {
  GrowableBuffer taken(std::move(other));
  std::swap(state_, taken.state_);
  return *this;
}

Error GrowableBuffer::resize(size_t size) {
  if (state_ == nullptr) {
    return fail(Error::InvalidState, "this GrowableBuffer is empty or moved from");
  }
  if (size > state_->capacity) {
    return fail(Error::InvalidArgument, "cannot grow to %zu bytes: the buffer's capacity is %zu",
                size, state_->capacity);
  }
  MILLPOND_TRY(state_->region.resize(size));
  state_->size = size;
  return Error::Ok;
}

void* GrowableBuffer::data() const { return state_ != nullptr ? state_->region.data() : nullptr; }
size_t GrowableBuffer::size() const { return state_ != nullptr ? state_->size : 0; }
size_t GrowableBuffer::capacity() const { return state_ != nullptr ? state_->capacity : 0; }
Device GrowableBuffer::device() const {
  return state_ != nullptr ? state_->region.device() : Device();
}

}  // namespace millpond
