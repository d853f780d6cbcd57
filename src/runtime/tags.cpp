#include <millpond/tags.h>

#include "runtime/built_in.h"

namespace millpond {
namespace {

template <typename Call>
auto with_tag(Device device, const char* tag, Call call) {
  return runtime::with_pool(device, [&](pool::DevicePool& pool) -> decltype(call(pool, tag)) {
    const Result<pool::TagName> name = pool::find_tag_name(tag, false);
    MILLPOND_TRY(name.error());
    return call(pool, *name);
  });
}

}  // namespace

Error set_current_tag(const char* tag) noexcept {
  const Result<pool::TagName> name = tag != nullptr ? pool::find_tag_name(tag, true) : tag;
  if (name.ok()) {
    pool::set_current_tag(*name);
  }
  return name.error();
}

const char* current_tag() noexcept { return pool::current_tag(); }

Error sleep_tag(Device device, const char* tag, Contents contents) noexcept {
  if (contents != Contents::Keep && contents != Contents::Drop) {
    return fail(Error::InvalidArgument, "%d is neither Keep nor Drop", static_cast<int>(contents));
  }
  return with_tag(device, tag, [&](pool::DevicePool& pool, pool::TagName name) {
    return pool.sleep(name, contents == Contents::Keep);
  });
}

Error wake_tag(Device device, const char* tag) noexcept {
  return with_tag(device, tag,
                  [](pool::DevicePool& pool, pool::TagName name) { return pool.wake(name); });
}

Result<PoolStats> tag_stats(Device device, const char* tag) noexcept {
  return with_tag(device, tag,
                  [](pool::DevicePool& pool, pool::TagName name) { return pool.tag_stats(name); });
}

}  // namespace millpond
