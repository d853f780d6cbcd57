#include "pool/tag_names.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <string>

#include "core/failure.h"

namespace millpond::pool {
namespace {

/// Each tag takes addresses on each device that it is used on.
constexpr size_t kMostTags = 128;
constexpr size_t kLongestName = 255;

// Filled from the front with no lock, so that a fork can leave none held.
constinit std::array<std::atomic<const std::string*>, kMostTags> names{};
constinit thread_local TagName this_threads_tag = nullptr;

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

TagName detail::thread_tag() noexcept { return this_threads_tag; }

void set_current_tag(TagName name) noexcept {
  this_threads_tag = name;
  if (name != nullptr && !detail::any_tag_was_set.load(std::memory_order_relaxed)) {
    detail::any_tag_was_set.store(true, std::memory_order_relaxed);
  }
}

Result<TagName> find_tag_name(const char* name, bool add) noexcept {
  MILLPOND_TRY(check_name(name));
  return catch_host_exhaustion([&]() -> Result<TagName> {
    for (auto& slot : names) {
      const std::string* known = slot.load();
      if (known == nullptr && !add) {
        break;
      }
      if (known == nullptr) {
        auto fresh = std::make_unique<const std::string>(name);
        if (slot.compare_exchange_strong(known, fresh.get())) {
          return fresh.release()->c_str();
        }
      }
      if (*known == name) {
        return known->c_str();
      }
    }
    return add ? fail(Error::InvalidArgument,
                      "cannot add the tag \"%s\": a process has at most %zu", name, kMostTags)
               : fail(Error::NotFound, "there is no tag \"%s\": no thread has set it", name);
  });
}

}  // namespace millpond::pool
