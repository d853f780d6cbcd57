#pragma once

#include <millpond/error.h>
#include <millpond/result.h>

#include <array>
#include <cstdio>
#include <new>

namespace millpond::detail {

/// A `std::bad_alloc` that names its cause. It uses no heap, which may be what ran out.
class BadAlloc final : public std::bad_alloc {
 public:
  explicit BadAlloc(const char* message) noexcept {
    std::snprintf(message_.data(), message_.size(), "%s", message);
  }

  [[nodiscard]] const char* what() const noexcept override { return message_.data(); }

 private:
  std::array<char, 512> message_{};
};

template <typename Exception>
[[noreturn, gnu::cold, gnu::noinline]] void throw_last_failure() {
  throw Exception(last_error_message());
}

template <typename OutOfMemory = BadAlloc>
void* block_or_throw(Result<void*> block) {
  if (block.ok()) {
    return *block;
  }
  if (block.error() == Error::MemoryAllocationFailed) {
    throw_last_failure<OutOfMemory>();
  }
  throw_last_failure<BadAlloc>();
}

}  // namespace millpond::detail
