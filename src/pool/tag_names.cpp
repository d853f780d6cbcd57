#include "pool/tag_names.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <string>

#include "core/failure.h"
#include "core/locks.h"

namespace millpond::pool {
namespace {

constexpr size_t kLongestName = 255;

// Filled from the front with no lock, so that a fork can leave none held.
constinit std::array<std::atomic<const Tag*>, kMostTags> tags{};

/// One tag's, for all threads.
struct Scopes {
  size_t open = 0;
  uint64_t began_at = 0;
};
constinit SpinLock scopes_lock{LockRank::kLastSpinLock};
/// By number. The first stands for no tag, and wins when none is open.
constinit std::array<Scopes, 1 + kMostTags> scopes MILLPOND_GUARDED_BY(scopes_lock){};
constinit uint64_t scopes_begun MILLPOND_GUARDED_BY(scopes_lock) = 0;

Error check_name(const char* name) {
  const std::string_view text = name != nullptr ? std::string_view(name) : "";
  const auto is_control = [](unsigned char letter) { return letter < ' ' || letter == 0x7F; };
  if (text.empty() || text.size() > kLongestName ||
      std::any_of(text.begin(), text.end(), is_control)) {
    return fail(Error::InvalidArgument, "a tag has 1 to %zu bytes and no control characters",
                kLongestName);
  }
  return Error::Ok;
}

}  // namespace

constinit std::atomic<bool> detail::any_tag_was_set{false};

constinit std::atomic<size_t> detail::number_of_all_threads{0};
constinit thread_local ThreadTag detail::thread_tag = ThreadTag::kOfAllThreads;

const Tag* current_tag() noexcept {
  const size_t number = current_tag_number();
  return number != 0 ? tags[number - 1].load() : nullptr;
}

const Tag* own_tag() noexcept {
  return detail::thread_tag != ThreadTag::kOfAllThreads ? current_tag() : nullptr;
}

ThreadTag choose_for_thread(ThreadTag choice) noexcept {
  if (choice != ThreadTag::kOfAllThreads && choice != ThreadTag::kNone &&
      !detail::any_tag_was_set.load(std::memory_order_relaxed)) {
    detail::any_tag_was_set.store(true, std::memory_order_relaxed);
  }
  return std::exchange(detail::thread_tag, choice);
}

void begin_for_all_threads(const Tag& tag) noexcept {
  const Locked locked(scopes_lock);
  ++scopes[tag.number].open;
  scopes[tag.number].began_at = ++scopes_begun;
  detail::any_tag_was_set = true;
  detail::number_of_all_threads = tag.number;
}

Error end_for_all_threads(const Tag& tag) noexcept {
  const Locked locked(scopes_lock);
  Scopes& own = scopes[tag.number];
  if (own.open == 0) {
    return fail(Error::InvalidState, "the tag \"%s\" has not begun for all threads", name_of(&tag));
  }
  own.began_at = --own.open != 0 ? own.began_at : 0;
  detail::number_of_all_threads =
      static_cast<size_t>(std::ranges::max_element(scopes, {}, &Scopes::began_at) - scopes.begin());
  return Error::Ok;
}

Result<const Tag*> find_tag(const char* name, bool add) noexcept {
  MILLPOND_TRY(check_name(name));
  return catch_host_exhaustion([&]() -> Result<const Tag*> {
    for (size_t index = 0; index < kMostTags; ++index) {
      std::atomic<const Tag*>& slot = tags[index];
      const Tag* known = slot.load();
      if (known == nullptr && !add) {
        break;
      }
      if (known == nullptr) {
        auto fresh = std::make_unique<const Tag>(Tag{name, index + 1});
        if (slot.compare_exchange_strong(known, fresh.get())) {
          return fresh.release();
        }
      }
      if (known->name == name) {
        return known;
      }
    }
    return add ? fail(Error::InvalidArgument,
                      "cannot add the tag \"%s\": a process has at most %zu", name, kMostTags)
               : fail(Error::NotFound, "there is no tag \"%s\": no thread has set it", name);
  });
}

}  // namespace millpond::pool
