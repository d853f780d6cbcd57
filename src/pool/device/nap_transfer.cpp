#include "pool/device/nap_transfer.h"

#include <array>

namespace millpond::pool {
namespace {

constexpr size_t kNapChunk = 64 * kMiB;
/// Small, as the first goes out and the last comes in with the other direction idle.
constexpr size_t kNapBatch = 32 * kMiB;

}  // namespace

size_t NapContents::device_bytes(bool have_memory) const {
  size_t sum = 0;
  for (const auto& [table, home, offset] : pages) {
    const bool counts =
        !table->is_on_host(home.start) && table->has_memory(home.start) == have_memory;
    sum += counts ? home.size() : 0;
  }
  return sum;
}

Error NapTransfer::prepare(NapContents* leaving, DeviceLock& lock) {
  for (std::unique_ptr<CopyQueue>* queue : {&outgoing_, &incoming_}) {
    *queue = *queue != nullptr ? std::move(*queue) : backup_->make_queue();
  }
  const size_t count = leaving != nullptr ? round_up(leaving->bytes(), kNapChunk) / kNapChunk : 0;
  spares_.reserve(chunk_count_ + count);
  while (leaving != nullptr && leaving->chunks.size() < count) {
    leaving->chunks.reserve(count);
    if (spares_.empty()) {
      const Result<Address> chunk = lock.without([&] { return backup_->allocate(kNapChunk); });
      MILLPOND_TRY(chunk.error());
      spares_.push_back(*chunk);
      ++chunk_count_;
    }
    leaving->chunks.push_back(spares_.back());
    spares_.pop_back();
  }
  return Error::Ok;
}

void NapTransfer::take_back(NapContents& ended) {
  spares_.insert(spares_.end(), ended.chunks.begin(), ended.chunks.end());
  ended.chunks.clear();
}

void NapTransfer::release_spares(DeviceLock& lock) {
  while (!spares_.empty()) {
    const Address chunk = spares_.back();
    spares_.pop_back();
    --chunk_count_;
    lock.without([&] { backup_->deallocate({chunk, chunk + kNapChunk}); });
  }
}

Error NapTransfer::copy(const NapContents& contents, size_t page, bool to_host, CopyQueue& queue,
                        DeviceLock& lock) {
  return lock.without([&, own = contents.pages[page]] {
    for (size_t done = 0; done < own.home.size();) {
      const size_t offset = own.offset + done;
      const size_t size = std::min(own.home.size() - done, kNapChunk - offset % kNapChunk);
      const Address host = contents.chunks[offset / kNapChunk] + offset % kNapChunk;
      const Address device = own.home.start + done;
      MILLPOND_TRY(to_host ? queue.add(host, device, size) : queue.add(device, host, size));
      done += size;
    }
    return Error::Ok;
  });
}

Error NapTransfer::start_batch(const NapContents& leaving, size_t& end, size_t mark,
                               DeviceLock& lock) {
  for (size_t bytes = 0; end < leaving.pages.size() && bytes < kNapBatch; ++end) {
    MILLPOND_TRY(copy(leaving, end, true, *outgoing_, lock));
    bytes += leaving.pages[end].home.size();
  }
  return lock.without([&] { return outgoing_->set_mark(mark); });
}

Error NapTransfer::finish_batch(NapContents& leaving, size_t end, size_t mark, DeviceLock& lock) {
  MILLPOND_TRY(lock.without([&] { return outgoing_->wait_for_mark(mark); }));
  while (leaving.saved < end) {
    const NapContents::Page& page = leaving.pages[leaving.saved++];
    MILLPOND_TRY(page.table->vacate(page.home.start, lock));
  }
  return Error::Ok;
}

Error NapTransfer::restore(const NapContents& returning, size_t& restored, size_t bytes,
                           DeviceLock& lock) {
  for (; restored < returning.saved && bytes != 0; ++restored) {
    const NapContents::Page& page = returning.pages[restored];
    MILLPOND_TRY(page.table->occupy(page.home.start, lock));
    MILLPOND_TRY(copy(returning, restored, false, *incoming_, lock));
    bytes = excess(bytes, page.home.size());
  }
  return Error::Ok;
}

Error NapTransfer::exchange(NapContents& leaving, const NapContents& returning, size_t& restored,
                            DeviceLock& lock) {
  // After a failure, some that are saved may still have their memory.
  for (const NapContents::Page& page : std::span(leaving.pages).first(leaving.saved)) {
    MILLPOND_TRY(page.table->vacate(page.home.start, lock));
  }
  constexpr size_t kMarks = CopyQueue::kMarks;
  std::array<size_t, kMarks> ends{};
  size_t queued = leaving.saved;
  for (size_t begun = 0, ended = 0; leaving.saved < leaving.pages.size(); ++ended) {
    for (; begun < ended + kMarks && queued < leaving.pages.size(); ++begun) {
      MILLPOND_TRY(start_batch(leaving, queued, begun % kMarks, lock));
      ends[begun % kMarks] = queued;
    }
    // More room comes with each batch.
    const Error error = restore(returning, restored, kMarks * kNapBatch, lock);
    MILLPOND_TRY(error == Error::MemoryAllocationFailed ? Error::Ok : error);
    MILLPOND_TRY(finish_batch(leaving, ends[ended % kMarks], ended % kMarks, lock));
  }
  return restore(returning, restored, SIZE_MAX, lock);
}

Error NapTransfer::run(NapContents* leaving, NapContents* returning, DeviceLock& lock) {
  NapContents none;
  const NapContents& in = returning != nullptr ? *returning : none;
  size_t restored = 0;
  Error error = catch_host_exhaustion([&]() DEVICE_LOCKED {
    return exchange(leaving != nullptr ? *leaving : none, in, restored, lock);
  });
  // Whatever happened, no copy may be left running on memory that is about to go.
  for (CopyQueue* queue : {outgoing_.get(), incoming_.get()}) {
    const Error waited =
        lock.without([=] { return queue->wait() == Error::Ok ? Error::Ok : queue->wait(); });
    error = error != Error::Ok ? error : waited;
  }
  for (size_t page = 0; error != Error::Ok && page < std::min(restored + 1, in.saved); ++page) {
    (void)in.pages[page].table->vacate(in.pages[page].home.start, lock);
  }
  return error;
}

}  // namespace millpond::pool
