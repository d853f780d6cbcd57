#include "pool/tag_names.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <string>

#include "core/failure.h"

namespace millpond::pool {
namespace {

constexpr size_t kLongestName = 255;

// Filled from the front with no lock, so that a fork can leave none held.
constinit std::array<std::atomic<const Tag*>, kMostTags> tags{};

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

constinit thread_local size_t detail::thread_tag_number = 0;

const Tag* current_tag() noexcept {
  const size_t number = current_tag_number();
  return number != 0 ? tags[number - 1].load() : nullptr;
}

void set_current_tag(const Tag* tag) noexcept {
  detail::thread_tag_number = tag != nullptr ? tag->number : 0;
  if (tag != nullptr && !detail::any_tag_was_set.load(std::memory_order_relaxed)) {
    detail::any_tag_was_set.store(true, std::memory_order_relaxed);
  }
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
