#pragma once

#include <millpond/result.h>

#include <atomic>

namespace millpond::pool {

/// A tag's name in the library's own copy, which lasts for ever; equal names are equal pointers.
using TagName = const char*;

/// Checks the name, and remembers it if it is new and `add` is set; otherwise that is NotFound.
Result<TagName> find_tag_name(const char* name, bool add) noexcept;

namespace detail {
extern std::atomic<bool> any_tag_was_set;
TagName thread_tag() noexcept;
}  // namespace detail

/// The calling thread's tag, or null. One load in a program that has never set any.
inline TagName current_tag() noexcept {
  return detail::any_tag_was_set.load(std::memory_order_relaxed) ? detail::thread_tag() : nullptr;
}

void set_current_tag(TagName name) noexcept;

}  // namespace millpond::pool
