#include "pool/heap/sleeper.h"

#include <utility>

namespace millpond::pool {

// A trim on another thread pins a page that is in use while it unmaps an alias of it.
void Sleeper::wait_for_trims(DeviceLock& lock) {
  while (pages_.wait_for_asides(lock)) {
  }
}

void Sleeper::set_awake(bool is_awake) {
  state_.set(is_awake ? Phase::kAwake : Phase::kAsleep);
  caches_.set_counted_for_device(is_awake);
  regions_.set_counted_for_device(is_awake);
}

void Sleeper::free_host_memory(DeviceLock& lock) {
  if (const Range host = std::exchange(host_, {}); !host.empty()) {
    lock.without([&] { backup_->deallocate(host); });
  }
}

void Sleeper::release_host_memory(DeviceLock& lock) {
  if (!turns_.is_taken() && !pages_.has_saved_pages()) {
    free_host_memory(lock);
  }
}

Error Sleeper::fall_asleep(bool keep, DeviceLock& lock) {
  // No page is lent from now on, as the heap is no longer awake.
  if (const std::optional<int> holder = pages_.recall(pages_.list({0, UINTPTR_MAX}, false), lock)) {
    return fail(Error::InvalidState,
                "cannot put the tag \"%s\" to sleep: memory that was exported from it is still in "
                "use in process %d",
                name_of(state_.tag()), *holder);
  }
  MILLPOND_TRY(waits_.wait_for_device("put a tag to sleep", lock));
  MILLPOND_TRY(shrinker_.mark_all_unused(lock));
  // The heap cannot grow now.
  const size_t size = pages_.bytes_in_use();
  if (!keep || size > host_.size()) {
    free_host_memory(lock);
  }
  if (keep && size > host_.size()) {
    const Result<Address> start = lock.without([&] { return backup_->allocate(size); });
    MILLPOND_TRY(start.error());
    host_ = {*start, *start + size};
  }
  wait_for_trims(lock);
  return keep ? pages_.save(host_.start, tracked_.moved_parts(), *copies_, lock) : Error::Ok;
}

Error Sleeper::sleep(bool keep, DeviceLock& lock) {
  const Turn turn(turns_, lock);
  if (pages_.pages_stay()) {
    return fail(Error::NotSupported, "pages that are set up for RDMA cannot sleep");
  }
  if (pages_.has_napping_pages()) {
    return fail(Error::InvalidState,
                "some blocks of the tag \"%s\" are asleep already; wake them first",
                name_of(state_.tag()));
  }
  if (state_.is_awake()) {
    state_.set(Phase::kFallingAsleep);
    const Error error =
        catch_host_exhaustion([&]() DEVICE_LOCKED { return fall_asleep(keep, lock); });
    set_awake(error != Error::Ok);
    MILLPOND_TRY(error);
  } else if (!state_.is(Phase::kAsleep) ||
             pages_.reserved().bytes() + pages_.on_host().bytes() == 0) {
    return state_.require_awake();
  }
  wait_for_trims(lock);
  MILLPOND_TRY(pages_.vacate(lock));
  // Only addresses are left to give back, which the next trim can do as well.
  (void)shrinker_.release_unused(lock);
  return Error::Ok;
}

std::vector<Span<uint8_t>> Sleeper::find(Range range, DeviceLock& lock) {
  const Turn turn(turns_, lock);
  std::vector<PageTable::Moved> parts = tracked_.moved_parts();
  std::ranges::sort(parts, {}, &PageTable::Moved::alias);
  parts.push_back({range, range.start});
  std::vector<Span<uint8_t>> pieces;
  Address next = range.start;
  for (const auto [home, alias] : parts) {
    for (const Address end = std::min(range.end, alias + home.size());
         alias <= next && next < end;) {
      const Address from = home.start + (next - alias);
      auto* saved = static_cast<uint8_t*>(to_pointer(pages_.saved_at(from)));
      if (saved == nullptr) {
        return {};
      }
      if (pieces.empty() || pieces.back().data() + pieces.back().size() != saved) {
        pieces.emplace_back(saved, size_t{0});
      }
      const size_t size = std::min(end - next, kGranule - from % kGranule);
      pieces.back() = {pieces.back().data(), pieces.back().size() + size};
      next += size;
    }
  }
  return pieces;
}

Result<size_t> Sleeper::prepare_wake(DeviceLock& lock) {
  const Turn turn(turns_, lock);
  MILLPOND_TRY(state_.require_asleep());
  MILLPOND_TRY(shrinker_.trim(lock));
  return pages_.missing_bytes();
}

Result<bool> Sleeper::try_wake(DeviceLock& lock) {
  const Turn turn(turns_, lock);
  MILLPOND_TRY(state_.require_asleep());
  wait_for_trims(lock);
  const Error error = pages_.missing_bytes() <= budget_.room()
                          ? pages_.restore(tracked_.moved_parts(), *copies_, lock)
                          : Error::MemoryAllocationFailed;
  if (error != Error::Ok) {
    return error == Error::MemoryAllocationFailed ? Result(false) : error;
  }
  set_awake(true);
  if (std::exchange(peak_restarts_at_wake_, false)) {
    gauge_.reset_peak();
  }
  if (!backup_->is_slow_to_allocate()) {
    free_host_memory(lock);
  }
  return true;
}

}  // namespace millpond::pool
