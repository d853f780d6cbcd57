#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "core/failure.h"

namespace millpond {

/// Refuses null pointers, and ranges that wrap around the address space. Zero bytes always pass.
inline Error check_copy(const void* dst, const void* src, size_t size) {
  for (const void* pointer : {dst, src}) {
    const auto start = reinterpret_cast<uintptr_t>(pointer);
    if (size != 0 && start == 0) {
      return fail(Error::InvalidArgument, "cannot copy %zu bytes: a pointer is null", size);
    }
    if (size > PTRDIFF_MAX || size > UINTPTR_MAX - start) {
      return fail(Error::InvalidArgument, "cannot copy %zu bytes at %p: the range overflows", size,
                  pointer);
    }
  }
  return Error::Ok;
}

/// Adds the copy's place in its batch to the thread's last failure.
inline Error fail_in_batch(Error error, size_t item) {
  return fail_in_driver(error, last_driver_error(), "copy %zu of the batch: %s", item,
                        last_error_message());
}

}  // namespace millpond
