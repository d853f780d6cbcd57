#include "pool/device/naps.h"

#include "core/containers.h"
#include "core/profiler_range.h"

namespace millpond::pool {

using millpond::detail::NapBlock;

Error Naps::add_part(Heap& heap, std::span<const NapBlock> blocks, const std::shared_ptr<Nap>& nap,
                     DeviceLock& lock) {
  const Turns::Turn turn(heap.turns(), lock);
  if (heap.pages().pages_stay()) {
    return fail(Error::NotSupported, "pages that are set up for RDMA cannot sleep");
  }
  MILLPOND_TRY(heap.waits().wait_for_device("put memory to sleep", lock));
  MILLPOND_TRY(heap.shrinker().trim(lock));
  reserve_more(nap->parts, 1);
  Result<NapPart> chosen = heap.napper().begin(blocks, nap);
  MILLPOND_TRY(chosen.error());
  const NapPart& part = nap->parts.emplace_back(&heap, std::move(*chosen)).second;
  if (const std::optional<int> holder = heap.pages().recall(part.pages, lock)) {
    return fail(
        Error::InvalidState,
        "cannot put that memory to sleep: it was exported, and is still in use in process %d",
        *holder);
  }
  for (const Range page : part.pages) {
    nap->contents.add(heap.pages(), page);
  }
  return Error::Ok;
}

Result<millpond::detail::Nap> Naps::begin(std::span<const NapBlock> blocks) noexcept {
  MILLPOND_TRY(heaps_.require_virtual_memory("sleep"));
  return mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED -> Result<millpond::detail::Nap> {
    discard_abandoned();
    const Turns::Turn turn(turns_, lock);
    std::map<Heap*, std::vector<NapBlock>> by_heap{{&heaps_.main(), {}}};
    for (const NapBlock& block : blocks) {
      by_heap[heaps_.holding(to_address(block.start)).heap].push_back(block);
    }
    const NapId id = ++last_id_;
    const std::shared_ptr<Nap> nap = naps_.emplace(id, std::make_shared<Nap>()).first->second;
    size_t bytes = 0;
    for (const auto& part : by_heap) {
      if (const Error error = catch_host_exhaustion(
              [&]() DEVICE_LOCKED { return add_part(*part.first, part.second, nap, lock); });
          error != Error::Ok) {
        end(id);
        return error;
      }
      bytes += nap->parts.back().second.bytes;
    }
    return millpond::detail::Nap{id, bytes};
  });
}

Naps::ById::iterator Naps::forget(ById::iterator entry) {
  entry->second->end({});
  transfer_.take_back(entry->second->contents);
  return naps_.erase(entry);
}

void Naps::end(NapId id) {
  if (const auto entry = naps_.find(id); entry != naps_.end()) {
    for (auto& parts = entry->second->parts; !parts.empty(); parts.pop_back()) {
      parts.back().first->napper().end(parts.back().second);
    }
    forget(entry);
  }
}

void Naps::discard_abandoned() {
  for (auto entry = naps_.begin(); entry != naps_.end() && !turns_.is_taken();) {
    Nap& nap = *entry->second;
    if (!std::ranges::all_of(nap.parts, [&](const auto& part) DEVICE_LOCKED {
          return part.first->napper().is_abandoned(part.second, nap);
        })) {
      ++entry;
      continue;
    }
    for (; !nap.parts.empty(); nap.parts.pop_back()) {
      nap.parts.back().first->napper().discard(nap.parts.back().second);
    }
    entry = forget(entry);
  }
}

NapContents* Naps::contents_of(NapId id) {
  const auto found = naps_.find(id);
  return found != naps_.end() ? &found->second->contents : nullptr;
}

size_t Naps::missing_bytes(NapId leaving, NapId returning) {
  const NapContents* out = contents_of(leaving);
  const NapContents* in = contents_of(returning);
  return excess(in != nullptr ? in->device_bytes(false) : 0,
                out != nullptr ? out->device_bytes(true) : 0);
}

Error Naps::exchange(NapId leaving, NapId returning) noexcept {
  const ProfilerRange profiled(leaving != 0 ? "sleep" : "wake");
  const Result<size_t> missing = mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED {
    discard_abandoned();
    const Turns::Turn turn(turns_, lock);
    return Result(missing_bytes(leaving, returning));
  });
  MILLPOND_TRY(missing.error());
  const auto attempt = [&] {
    return mutex_.run([&](DeviceLock& lock) DEVICE_LOCKED -> Result<bool> {
      const Turns::Turn turn(turns_, lock);
      if (missing_bytes(leaving, returning) > std::min(budget_.room(), pages_.headroom())) {
        return false;
      }
      NapContents* in = contents_of(returning);
      MILLPOND_TRY(transfer_.prepare(contents_of(leaving), lock));
      const Error error = transfer_.run(contents_of(leaving), in, lock);
      if (error == Error::Ok) {
        end(returning);
      }
      MILLPOND_TRY(error == Error::MemoryAllocationFailed && in != nullptr ? Error::Ok : error);
      return error == Error::Ok;
    });
  };
  return ladder_.climb({*missing}, std::ref(attempt));
}

}  // namespace millpond::pool
