#include <millpond/bound_stream.h>

#include <utility>

#include "c_api/conversions.h"

using namespace millpond;
using namespace millpond::c_api;

struct millpond_bound_stream_t {
  BoundStream stream;
};

millpond_error_t millpond_bound_stream_bind(millpond_bound_stream_t** bound,
                                            millpond_device_t device,
                                            millpond_stream_t stream) noexcept {
  if (bound == nullptr) {
    return to_c(null_argument("bound"));
  }
  *bound = nullptr;
  return with_device(device, [&](Device checked) {
    return catch_host_exhaustion([&] {
      Result<BoundStream> made = BoundStream::bind(checked, stream);
      MILLPOND_TRY(made.error());
      *bound = new millpond_bound_stream_t{*std::move(made)};
      return Error::Ok;
    });
  });
}

void millpond_bound_stream_destroy(millpond_bound_stream_t* bound) noexcept { delete bound; }

millpond_error_t millpond_bound_stream_allocate(millpond_bound_stream_t* bound, void** ptr,
                                                size_t nbytes, size_t alignment) noexcept {
  return deliver(ptr, [&]() -> Result<void*> {
    if (bound == nullptr) [[unlikely]] {
      return null_argument("bound");
    }
    return bound->stream.allocate(nbytes, alignment_or_default(alignment));
  });
}

void millpond_bound_stream_deallocate(millpond_bound_stream_t* bound, void* ptr) noexcept {
  if (bound != nullptr) [[likely]] {
    bound->stream.deallocate(ptr);
  } else if (ptr != nullptr) {
    report(null_argument("bound"));
  }
}

millpond_error_t millpond_bound_stream_begin_capture(millpond_bound_stream_t* bound) noexcept {
  if (bound == nullptr) {
    return to_c(null_argument("bound"));
  }
  bound->stream.begin_capture();
  return MILLPOND_OK;
}

millpond_error_t millpond_bound_stream_end_capture(millpond_bound_stream_t* bound) noexcept {
  if (bound == nullptr) {
    return to_c(null_argument("bound"));
  }
  bound->stream.end_capture();
  return MILLPOND_OK;
}
