#include "pool/heap/mover.h"

#include <algorithm>

#include "core/profiler_range.h"

namespace millpond::pool {
namespace {

/// So much is on both sides at once.
constexpr size_t kBatchOfMovingPages = 256 * kMiB;

}  // namespace

size_t Mover::room_at(bool host) {
  return std::min(pages_.budget_at(host).room(), pages_.headroom_at(host));
}

std::vector<Range> Mover::pages_on(bool host) const {
  std::vector<Range> pages = pages_.list({0, UINTPTR_MAX}, true);
  std::erase_if(pages, [&](Range page) DEVICE_LOCKED {
    return pages_.is_on_host(page.start) != host || pages_.is_napping(page.start);
  });
  std::reverse(pages.begin(), pages.end());
  return pages;
}

Error Mover::repair(DeviceLock& lock) {
  for (const bool host : {false, true}) {
    for (const Range page : needs_repair_ ? pages_on(host) : std::vector<Range>()) {
      MILLPOND_TRY(pages_.occupy(page.start, lock));
    }
  }
  needs_repair_ = false;
  return Error::Ok;
}

// No page is lent or mapped anew meanwhile, as the heap is not awake.
template <typename Body>
Error Mover::while_unusable(Body body, DeviceLock& lock) {
  const ProfilerRange profiled("move a tag");
  MILLPOND_TRY(state_.is(Phase::kMoving) ? Error::Ok : state_.require_awake());
  state_.set(Phase::kMoving);
  const Error error = catch_host_exhaustion([&]() DEVICE_LOCKED {
    MILLPOND_TRY(repair(lock));
    MILLPOND_TRY(waits_.wait_for_device("move a tag", lock));
    MILLPOND_TRY(shrinker_.trim(lock));
    return body();
  });
  if (catch_host_exhaustion([&]() DEVICE_LOCKED { return repair(lock); }) == Error::Ok) {
    state_.set(Phase::kAwake);
  }
  return error;
}

Error Mover::move_in_batches(std::span<const Range> pages, bool to_host, DeviceLock& lock) {
  needs_repair_ = true;
  while (!pages.empty()) {
    size_t count = 0;
    for (size_t bytes = 0; count < pages.size() && bytes < kBatchOfMovingPages; ++count) {
      bytes += pages[count].size();
    }
    MILLPOND_TRY(pages_.move(pages.first(count), to_host, *copies_, lock));
    pages = pages.subspan(count);
  }
  needs_repair_ = false;
  return Error::Ok;
}

Error Mover::move_all(bool to_host, DeviceLock& lock) {
  if (const std::optional<int> holder = pages_.recall(pages_on(!to_host), lock)) {
    return fail(Error::InvalidState,
                "cannot move the tag \"%s\": memory that was exported from it is still in use in "
                "process %d",
                name_of(state_.tag()), *holder);
  }
  const std::vector<Range> pages = pages_on(!to_host);
  if (const size_t bytes = total_size(pages); bytes > room_at(to_host)) {
    return fail(Error::MemoryAllocationFailed,
                "cannot move the tag \"%s\": it has %s, and the %s and its limit have room for %s",
                name_of(state_.tag()), SizeText(bytes).c_str(), to_host ? "host" : "device",
                SizeText(room_at(to_host)).c_str());
  }
  MILLPOND_TRY(move_in_batches(pages, to_host, lock));
  if (std::exchange(lives_on_host_, to_host) != to_host) {
    pages_.want_growth_on_host(to_host);
  }
  return Error::Ok;
}

Result<bool> Mover::move(bool to_host, DeviceLock& lock) {
  const Turns::Turn turn(turns_, lock);
  MILLPOND_TRY(pages_.require_host_pages());
  if (pages_.pages_stay()) {
    return fail(Error::NotSupported, "pages that are set up for RDMA cannot move");
  }
  if (pages_.has_napping_pages()) {
    return fail(Error::InvalidState, "some blocks of the tag \"%s\" are asleep; wake them first",
                name_of(state_.tag()));
  }
  const Error error = while_unusable([&]() DEVICE_LOCKED { return move_all(to_host, lock); }, lock);
  MILLPOND_TRY(error == Error::MemoryAllocationFailed && !to_host ? Error::Ok : error);
  return error == Error::Ok;
}

Error Mover::set_overflow(Overflow overflow, DeviceLock& lock) {
  const Turns::Turn turn(turns_, lock);
  MILLPOND_TRY(overflow != Overflow::Never ? pages_.require_host_pages() : Error::Ok);
  if (overflow != Overflow::Never && pages_.pages_stay()) {
    return fail(Error::NotSupported, "pages that are set up for RDMA cannot move");
  }
  overflow_ = overflow;
  // The caller is about to use the tag.
  return state_.is(Phase::kMoving) ? state_.require_awake() : Error::Ok;
}

size_t Mover::movable_bytes() const {
  const bool may_move =
      overflow_ == Overflow::AllMemory && !pages_.pages_stay() && !state_.is(Phase::kAsleep);
  return may_move ? pages_.reserved().bytes() : 0;
}

size_t Mover::move_some_out(size_t bytes, DeviceLock& lock) {
  const Turns::Turn turn(turns_, lock);
  const size_t before = movable_bytes();
  const auto move_some = [&]() DEVICE_LOCKED {
    (void)pages_.recall(pages_on(false), lock);
    std::vector<Range> chosen;
    size_t wanted = excess(bytes, excess(before, pages_.reserved().bytes()));
    size_t room = room_at(true);
    for (const Range page : pages_on(false)) {
      if (wanted != 0 && page.size() <= room && !pages_.is_lent(page.start)) {
        chosen.push_back(page);
        wanted = excess(wanted, page.size());
        room -= page.size();
      }
    }
    return move_in_batches(chosen, true, lock);
  };
  if (before != 0) {
    (void)while_unusable(move_some, lock);
  }
  return excess(before, pages_.reserved().bytes());
}

}  // namespace millpond::pool
