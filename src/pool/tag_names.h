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

/// What a thread has chosen: a tag's number, or one of these.
enum class ThreadTag : size_t { kOfAllThreads = 0, kNone = kMostTags + 1 };

namespace detail {
[[gnu::visibility("hidden")]] extern std::atomic<bool> any_tag_was_set;
[[gnu::visibility("hidden")]] extern std::atomic<size_t> number_of_all_threads;
[[gnu::visibility("hidden")]] extern constinit thread_local ThreadTag thread_tag;
}  // namespace detail

/// That of the tag which the calling thread's allocations get, or 0. One load in a program that has
/// never set any.
inline size_t current_tag_number() noexcept {
  if (!detail::any_tag_was_set.load(std::memory_order_relaxed)) {
    return 0;
  }
  const ThreadTag own = detail::thread_tag;
  return own == ThreadTag::kOfAllThreads ? detail::number_of_all_threads.load()
         : own == ThreadTag::kNone       ? 0
                                         : static_cast<size_t>(own);
}

/// That tag, or null.
const Tag* current_tag() noexcept;
/// The same, without that of all threads.
const Tag* own_tag() noexcept;

/// Gives the thread's earlier choice.
ThreadTag choose_for_thread(ThreadTag choice) noexcept;

/// Of those that have begun more often than they have ended, the last to begin holds.
void begin_for_all_threads(const Tag& tag) noexcept;
Error end_for_all_threads(const Tag& tag) noexcept;

}  // namespace millpond::pool
