#include <millpond/growable_buffer.h>
#include <millpond/shared_buffer.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "c_api/conversions.h"

using namespace millpond;
using namespace millpond::c_api;

static_assert(static_cast<int>(Access::ReadWrite) == MILLPOND_ACCESS_READ_WRITE);
static_assert(static_cast<int>(Access::ReadOnly) == MILLPOND_ACCESS_READ_ONLY);

struct millpond_growable_buffer_t {
  GrowableBuffer buffer;
};

struct millpond_shared_buffer_t {
  SharedBuffer buffer;
};

namespace {

/// Puts the buffer that `make` gives in `*handle`: null, if it fails.
template <typename Handle, typename Make>
millpond_error_t deliver_buffer(Handle** handle, Make make) {
  if (handle == nullptr) {
    return to_c(null_argument("buffer"));
  }
  *handle = nullptr;
  return to_c(catch_host_exhaustion([&] {
    Result<decltype(Handle::buffer)> made = make();
    MILLPOND_TRY(made.error());
    *handle = new Handle{*std::move(made)};
    return Error::Ok;
  }));
}

template <typename Handle>
millpond_error_t create_buffer(Handle** handle, size_t bytes, millpond_device_t device) {
  using Buffer = decltype(Handle::buffer);
  return deliver_buffer(handle, [&]() -> Result<Buffer> {
    const Result<Device> checked = from_c(device);
    MILLPOND_TRY(checked.error());
    return Buffer::create(bytes, *checked);
  });
}

Result<Access> access_from_c(millpond_access_t access) {
  if (access != MILLPOND_ACCESS_READ_WRITE && access != MILLPOND_ACCESS_READ_ONLY) {
    return fail(Error::InvalidArgument, "%d is no millpond_access_t", access);
  }
  return static_cast<Access>(access);
}

Error export_into(Span<int> room, size_t& count, const SharedBuffer& buffer,
                  millpond_access_t access) {
  const Result<Access> checked = access_from_c(access);
  MILLPOND_TRY(checked.error());
  const Result<std::vector<int>> made = buffer.export_descriptors(*checked);
  MILLPOND_TRY(made.error());
  if (made->size() > room.size()) {
    std::ranges::for_each(*made, close);
    return fail(Error::InvalidArgument, "an export has %zu descriptors, and `capacity` is %zu",
                made->size(), room.size());
  }
  std::ranges::copy(*made, room.begin());
  count = made->size();
  return Error::Ok;
}

}  // namespace

millpond_error_t millpond_growable_buffer_create(millpond_growable_buffer_t** buffer,
                                                 size_t capacity,
                                                 millpond_device_t device) noexcept {
  return create_buffer(buffer, capacity, device);
}

void millpond_growable_buffer_destroy(millpond_growable_buffer_t* buffer) noexcept {
  delete buffer;
}

millpond_error_t millpond_growable_buffer_resize(millpond_growable_buffer_t* buffer,
                                                 size_t size) noexcept {
  return to_c(buffer != nullptr ? buffer->buffer.resize(size) : null_argument("buffer"));
}

void* millpond_growable_buffer_data(const millpond_growable_buffer_t* buffer) noexcept {
  return buffer != nullptr ? buffer->buffer.data() : nullptr;
}

size_t millpond_growable_buffer_size(const millpond_growable_buffer_t* buffer) noexcept {
  return buffer != nullptr ? buffer->buffer.size() : 0;
}

size_t millpond_growable_buffer_capacity(const millpond_growable_buffer_t* buffer) noexcept {
  return buffer != nullptr ? buffer->buffer.capacity() : 0;
}

millpond_device_t millpond_growable_buffer_device(
    const millpond_growable_buffer_t* buffer) noexcept {
  return buffer != nullptr ? to_c(buffer->buffer.device()) : millpond_device_t{};
}

millpond_error_t millpond_shared_buffer_create(millpond_shared_buffer_t** buffer, size_t size,
                                               millpond_device_t device) noexcept {
  return create_buffer(buffer, size, device);
}

millpond_error_t millpond_shared_buffer_import_descriptors(millpond_shared_buffer_t** buffer,
                                                           const int* descriptors, size_t count,
                                                           millpond_access_t access) noexcept {
  return deliver_buffer(buffer, [&]() -> Result<SharedBuffer> {
    MILLPOND_TRY(descriptors != nullptr ? Error::Ok : null_argument("descriptors"));
    const Result<Access> checked = access_from_c(access);
    MILLPOND_TRY(checked.error());
    return SharedBuffer::import_descriptors({descriptors, count}, *checked);
  });
}

millpond_error_t millpond_shared_buffer_export_descriptors(const millpond_shared_buffer_t* buffer,
                                                           int* descriptors, size_t capacity,
                                                           size_t* count,
                                                           millpond_access_t access) noexcept {
  if (count == nullptr) {
    return to_c(null_argument("count"));
  }
  *count = 0;
  if (buffer == nullptr || descriptors == nullptr) {
    return to_c(null_argument(buffer == nullptr ? "buffer" : "descriptors"));
  }
  return to_c(export_into({descriptors, capacity}, *count, buffer->buffer, access));
}

void millpond_shared_buffer_destroy(millpond_shared_buffer_t* buffer) noexcept { delete buffer; }

void* millpond_shared_buffer_data(const millpond_shared_buffer_t* buffer) noexcept {
  return buffer != nullptr ? buffer->buffer.data() : nullptr;
}

size_t millpond_shared_buffer_size(const millpond_shared_buffer_t* buffer) noexcept {
  return buffer != nullptr ? buffer->buffer.size() : 0;
}

millpond_device_t millpond_shared_buffer_device(const millpond_shared_buffer_t* buffer) noexcept {
  return buffer != nullptr ? to_c(buffer->buffer.device()) : millpond_device_t{};
}

millpond_access_t millpond_shared_buffer_access(const millpond_shared_buffer_t* buffer) noexcept {
  return buffer != nullptr ? static_cast<millpond_access_t>(buffer->buffer.access()) : 0;
}
