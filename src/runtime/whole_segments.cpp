#include "runtime/whole_segments.h"

#include "pool/device/device_pool.h"

namespace millpond::runtime {

WholeSegments::Owner WholeSegments::owner_of(size_t size, const detail::ArenaStream& stream) {
  return {stream.handle, stream.id, stream.captured, pool::current_tag_number(),
          size <= pool::kMaxSmallBlock};
}

void* WholeSegments::reuse(size_t size, const detail::ArenaStream& stream) {
  const Owner owner = owner_of(size, stream);
  void* start = nullptr;
  {
    const Locked locked(mutex_);
    const auto found = free_.lower_bound({owner, size});
    if (found == free_.end() || found->first.owner != owner) {
      return nullptr;
    }
    start = found->second;
    Segments::node_type& place = live_[start];
    place = free_.extract(found);
  }
  // A segment from the pool sleeps with its tag.
  if (pool::current_tag_number() != 0 &&
      !pool::check_range({to_address(start), to_address(start) + 1}, true).ok()) {
    (void)deallocate(start);
    return nullptr;
  }
  return start;
}

Result<void*> WholeSegments::allocate(size_t size, const detail::ArenaStream& stream) {
  if (void* start = reuse(size, stream)) {
    return start;
  }
  // The entries are made first, so that nothing can fail once the memory is had.
  const size_t whole = round_up(size, unit_);
  Segments holder{{{owner_of(size, stream), whole, count_++}, nullptr}};
  decltype(live_) live_holder;
  live_holder[nullptr] = holder.extract(holder.begin());
  auto entry = live_holder.extract(live_holder.begin());
  void* start = source_.allocate(whole);
  if (start == nullptr) {
    return last_error();
  }
  entry.key() = entry.mapped().mapped() = start;
  bytes_ += whole;
  const Locked locked(mutex_);
  live_.insert(std::move(entry));
  return start;
}

Error WholeSegments::deallocate(void* block) {
  const Locked locked(mutex_);
  auto entry = live_.extract(block);
  if (entry.empty()) {
    return fail(Error::InvalidArgument, "%p is no live block of the memory pool", block);
  }
  free_.insert(std::move(entry.mapped()));
  return Error::Ok;
}

Error WholeSegments::wait_for_device() {
  const Result<backend::EventHandle> event = fences_.create_event(nullptr);
  MILLPOND_TRY(event.error());
  Error error = fences_.record_device(*event);
  error = error == Error::Ok ? fences_.wait_on_host(*event) : error;
  fences_.destroy_event(*event);
  return error;
}

Error WholeSegments::trim() {
  if (fences_.knows_of_capture()) {
    return Error::Ok;
  }
  Segments going;
  {
    const Locked locked(mutex_);
    going.swap(free_);
  }
  Error error =
      going.empty() ? Error::Ok : catch_host_exhaustion([&] { return wait_for_device(); });
  while (error == Error::Ok && !going.empty()) {
    const auto& [key, start] = *going.begin();
    if (source_.deallocate(start, key.size)) {
      bytes_ -= key.size;
      going.erase(going.begin());
    } else {
      error = fail(Error::Internal, "the memory pool's own allocator failed to free a segment");
    }
  }
  const Locked locked(mutex_);
  free_.merge(going);
  return error;
}

size_t WholeSegments::bytes() const { return bytes_; }

std::vector<detail::ArenaSegment> WholeSegments::describe(
    Span<const detail::ArenaBlock> blocks) const {
  std::map<void*, detail::ArenaSegment> by_start;
  const auto add = [&](const Key& key, void* start) {
    by_start[start] = {start, key.size, std::get<0>(key.owner), std::get<4>(key.owner)};
  };
  {
    const Locked locked(mutex_);
    for (const auto& [key, start] : free_) {
      add(key, start);
    }
    for (const auto& [start, entry] : live_) {
      add(entry.key(), start);
    }
  }
  for (const detail::ArenaBlock& block : blocks) {
    if (const auto found = by_start.find(block.start); found != by_start.end()) {
      found->second.blocks = {{block.start, found->second.size, block.stream}};
    }
  }
  std::vector<detail::ArenaSegment> segments;
  segments.reserve(by_start.size());
  for (auto& [start, segment] : by_start) {
    segments.push_back(std::move(segment));
  }
  return segments;
}

}  // namespace millpond::runtime
