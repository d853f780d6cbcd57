#pragma once

#include <millpond/result.h>

#include <atomic>
#include <string>

namespace millpond::pool {

/// Each tag takes addresses on each device that it is used on.
inline constexpr size_t kMostTags = 128;

/// There is one for each name, and it lasts for ever.
struct Tag {
  std::string name;
  /// From 1 to kMostTags.
  size_t number;
};

inline const char* name_of(const Tag* tag) { return tag != nullptr ? tag->name.c_str() : nullptr; }

/// Checks the name, and remembers it if it is new and `add` is set; otherwise that is NotFound.
Result<const Tag*> find_tag(const char* name, bool add) noexcept;

namespace detail {
[[gnu::visibility("hidden")]] extern std::atomic<bool> any_tag_was_set;
[[gnu::visibility("hidden")]] extern constinit thread_local size_t thread_tag_number;
}  // namespace detail

/// That of the calling thread's tag, or 0. One load in a program that has never set any.
inline size_t current_tag_number() noexcept {
  return detail::any_tag_was_set.load(std::memory_order_relaxed) ? detail::thread_tag_number : 0;
}

/// Null if it has none.
const Tag* current_tag() noexcept;

void set_current_tag(const Tag* tag) noexcept;

}  // namespace millpond::pool
