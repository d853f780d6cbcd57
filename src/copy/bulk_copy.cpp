#include "copy/bulk_copy.h"

#include <cstdint>
#include <cstring>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace millpond::copy {

#if defined(__x86_64__)

namespace {

constexpr size_t kLine = 64;
constexpr size_t kPage = 4096;
constexpr size_t kGroup = 4 * kPage;

// `to` starts a line, and `size` is whole groups.
template <bool kPastCache>
[[gnu::target("avx512f")]] void copy_groups(char* to, const char* from, size_t size) {
  for (size_t group = 0; group < size; group += kGroup) {
    for (size_t line = group; line < group + kPage; line += kLine) {
      for (size_t at = line; at < line + kGroup; at += kPage) {
        const __m512i bytes = _mm512_loadu_si512(from + at);
        if constexpr (kPastCache) {
          _mm512_stream_si512(reinterpret_cast<__m512i*>(to + at), bytes);
        } else {
          _mm512_store_si512(to + at, bytes);
        }
      }
    }
  }
  if constexpr (kPastCache) {
    _mm_sfence();
  }
}

template <bool kPastCache>
void copy(void* dst, const void* src, size_t size) {
  auto* to = static_cast<char*>(dst);
  const auto* from = static_cast<const char*>(src);
  size_t done = 0;
  if (size >= 2 * kGroup && __builtin_cpu_supports("avx512f")) {
    const size_t head = -reinterpret_cast<uintptr_t>(to) % kLine;
    const size_t body = (size - head) / kGroup * kGroup;
    std::memcpy(to, from, head);
    copy_groups<kPastCache>(to + head, from + head, body);
    done = head + body;
  }
  std::memcpy(to + done, from + done, size - done);
}

}  // namespace

void bulk_copy(void* dst, const void* src, size_t size) noexcept { copy<false>(dst, src, size); }

void bulk_copy_past_cache(void* dst, const void* src, size_t size) noexcept {
  copy<true>(dst, src, size);
}

// The instruction does nothing on processors from before it.
[[gnu::target("cldemote")]] void demote(const void* start, size_t size) noexcept {
  for (size_t at = 0; at < size; at += kLine) {
    _cldemote(const_cast<char*>(static_cast<const char*>(start)) + at);
  }
}

#else

void bulk_copy(void* dst, const void* src, size_t size) noexcept { std::memcpy(dst, src, size); }
void bulk_copy_past_cache(void* dst, const void* src, size_t size) noexcept {
  std::memcpy(dst, src, size);
}
void demote(const void* /*start*/, size_t /*size*/) noexcept {}

#endif

}  // namespace millpond::copy
