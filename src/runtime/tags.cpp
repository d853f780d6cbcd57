#include <millpond/tags.h>

#include "runtime/built_in.h"

namespace millpond {
namespace {

template <typename Call>
auto with_tag(Device device, const char* tag, Call call) {
  return runtime::with_pool(device,
                            [&](pool::DevicePool& pool) -> decltype(call(pool, pool::Tag())) {
                              const Result<const pool::Tag*> name = pool::find_tag(tag, false);
                              MILLPOND_TRY(name.error());
                              return call(pool, **name);
                            });
}

}  // namespace

Error set_current_tag(const char* tag) noexcept {
  const Result<const pool::Tag*> name = tag != nullptr ? pool::find_tag(tag, true) : nullptr;
  if (name.ok()) {
    pool::set_current_tag(*name);
  }
  return name.error();
}

const char* current_tag() noexcept { return name_of(pool::current_tag()); }

Error sleep_tag(Device device, const char* tag, Contents contents) noexcept {
  if (contents != Contents::Keep && contents != Contents::Drop) {
    return fail(Error::InvalidArgument, "%d is neither Keep nor Drop", static_cast<int>(contents));
  }
  return with_tag(device, tag, [&](pool::DevicePool& pool, const pool::Tag& name) {
    return pool.sleep(name, contents == Contents::Keep);
  });
}

Error wake_tag(Device device, const char* tag) noexcept {
  return with_tag(device, tag,
                  [](pool::DevicePool& pool, const pool::Tag& name) { return pool.wake(name); });
}

Result<PoolStats> tag_stats(Device device, const char* tag) noexcept {
  return with_tag(device, tag, [](pool::DevicePool& pool, const pool::Tag& name) {
    return pool.tag_stats(name);
  });
}

}  // namespace millpond
