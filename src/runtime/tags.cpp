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

pool::ThreadTag choice_of(const pool::Tag* tag, pool::ThreadTag if_null) {
  return tag != nullptr ? static_cast<pool::ThreadTag>(tag->number) : if_null;
}

}  // namespace

Error set_current_tag(const char* tag) noexcept {
  const Result<const pool::Tag*> name = tag != nullptr ? pool::find_tag(tag, true) : nullptr;
  if (name.ok()) {
    pool::choose_for_thread(choice_of(*name, pool::ThreadTag::kOfAllThreads));
  }
  return name.error();
}

const char* current_tag() noexcept { return name_of(pool::own_tag()); }

Error begin_tag_for_all_threads(const char* tag) noexcept {
  const Result<const pool::Tag*> name = pool::find_tag(tag, true);
  if (name.ok()) {
    pool::begin_for_all_threads(**name);
  }
  return name.error();
}

Error end_tag_for_all_threads(const char* tag) noexcept {
  const Result<const pool::Tag*> name = pool::find_tag(tag, false);
  return name.ok() ? pool::end_for_all_threads(**name) : name.error();
}

Error detail::enter_tag_scope(const char* tag, bool for_all_threads, TagScopeUndo& undo) noexcept {
  const Result<const pool::Tag*> name =
      tag != nullptr || for_all_threads ? pool::find_tag(tag, true) : nullptr;
  const pool::ThreadTag earlier = pool::detail::thread_tag;
  undo = {static_cast<size_t>(earlier), for_all_threads ? name_of(*name) : nullptr};
  MILLPOND_TRY(name.error());
  pool::choose_for_thread(choice_of(*name, pool::ThreadTag::kNone));
  if (for_all_threads) {
    pool::begin_for_all_threads(**name);
  }
  return Error::Ok;
}

void detail::leave_tag_scope(const TagScopeUndo& undo) noexcept {
  pool::choose_for_thread(static_cast<pool::ThreadTag>(undo.earlier_choice));
  if (undo.tag_of_all_threads != nullptr) {
    report(end_tag_for_all_threads(undo.tag_of_all_threads));
  }
}

bool detail::is_tagging() noexcept { return pool::current_tag_number() != 0; }

Result<const char*> detail::sleep_tag_or_warn(Device device, const char* tag, bool keep) noexcept {
  return with_tag(
      device, tag, [&](pool::DevicePool& pool, const pool::Tag& name) -> Result<const char*> {
        MILLPOND_TRY(pool.sleep(name, keep));
        if (const Result<PoolStats> stats = pool.tag_stats(name);
            !stats.ok() || stats->asleep_bytes != 0) {
          return nullptr;
        }
        (void)fail(Error::InvalidState,
                   "the tag \"%s\" has no blocks on this device, so its sleep freed none. If other "
                   "threads "
                   "made them, as a model's loader and autograd do, set the tag for all threads",
                   tag);
        return last_error_message();
      });
}

Result<std::vector<Span<uint8_t>>> detail::find_asleep(const void* start, size_t nbytes) noexcept {
  pool::DevicePool* pool = pool::pool_holding(start);
  return pool != nullptr ? pool->find_asleep({to_address(start), to_address(start) + nbytes})
                         : std::vector<Span<uint8_t>>();
}

detail::TagOfAddress detail::tag_of_address(const void* address) noexcept {
  const pool::AddressDirectory::Entry entry = pool::address_directory.find(to_address(address));
  if (entry.number == 0) {
    return {};
  }
  using Phase = pool::SleepState::Phase;
  const pool::SleepState& state = static_cast<const pool::Heap*>(entry.owner)->sleep_state();
  return {name_of(state.tag()), entry.owner->pool()->device(),
          state.is(Phase::kFallingAsleep) || state.is(Phase::kAsleep)};
}

uint64_t detail::started_gpus() noexcept {
  return backend::started_pools.indices(DeviceType::CUDA);
}

Error sleep_tag(Device device, const char* tag, Contents contents) noexcept {
  if (contents != Contents::Keep && contents != Contents::Drop) {
    return fail(Error::InvalidArgument, "%d is neither Keep nor Drop", static_cast<int>(contents));
  }
  const Result<const char*> warning =
      detail::sleep_tag_or_warn(device, tag, contents == Contents::Keep);
  report(*warning != nullptr ? Error::InvalidState : Error::Ok);
  return warning.error();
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

Error move_tag(Device device, const char* tag, Residence residence) noexcept {
  if (residence != Residence::Device && residence != Residence::Host) {
    return fail(Error::InvalidArgument, "%d is neither Device nor Host",
                static_cast<int>(residence));
  }
  return with_tag(device, tag, [=](pool::DevicePool& pool, const pool::Tag& name) {
    return pool.move(name, residence == Residence::Host);
  });
}

// A tag is marked before its first use.
Error set_tag_overflow(Device device, const char* tag, Overflow overflow) noexcept {
  if (overflow > Overflow::AllMemory) {
    return fail(Error::InvalidArgument, "%d is no Overflow", static_cast<int>(overflow));
  }
  MILLPOND_TRY(pool::find_tag(tag, true).error());
  return with_tag(device, tag, [=](pool::DevicePool& pool, const pool::Tag& name) {
    return pool.set_overflow(name, overflow);
  });
}

Error set_host_limit(Device device, size_t limit_bytes) noexcept {
  return runtime::with_pool(
      device, [=](pool::DevicePool& pool) { return pool.set_host_limit(limit_bytes); });
}

}  // namespace millpond
