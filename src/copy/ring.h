#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "backend/transfers.h"
#include "core/range.h"

namespace millpond::copy {

/// What one thread copies at a time between the caller's memory and a ring.
inline constexpr size_t kPieceSize = 128 * kKiB;

/// One stream of one device. Both are borrowed.
struct Channel {
  backend::Transfers& transfers;
  backend::StreamHandle stream;
};

/// Pinned memory that copies pass through in order. Positions count bytes for ever, and wrap around
/// it. The device may be using those from `tail` to `head`, as a queue of events tells.
///
/// Any thread may call `try_lease`. The other calls are for the holder of the lease.
class Ring {
 public:
  struct EndLease {
    void operator()(Ring* ring) const { ring->leased_.store(false, std::memory_order_release); }
  };
  using Lease = std::unique_ptr<Ring, EndLease>;

  /// Null if another thread has it.
  Lease try_lease() {
    return Lease(leased_.exchange(true, std::memory_order_acquire) ? nullptr : this);
  }

  /// Pins the memory of a ring that has none.
  Error allocate(backend::Transfers& transfers, size_t size);
  /// Blocks until the device is done with the memory, and frees it. Needs no copy to be under way.
  Error release();

  /// Whether a copy on that stream would wait for no other. `upload_bytes` is 0 for a download.
  [[nodiscard]] bool suits(const backend::Transfers& transfers, uint64_t stream_id,
                           size_t upload_bytes) const;
  /// Makes it ready for a copy on that stream.
  void adopt(backend::Transfers& transfers, uint64_t stream_id);

  /// 0 while it has no memory.
  [[nodiscard]] size_t size() const { return memory_.size(); }
  [[nodiscard]] size_t tail() const { return tail_; }
  [[nodiscard]] bool is_idle() const { return first_mark_ == end_mark_; }
  [[nodiscard]] uint8_t* at(size_t position) const {
    return static_cast<uint8_t*>(to_pointer(memory_.start + position % size()));
  }
  /// How many bytes lie between `position` and the end of the memory.
  [[nodiscard]] size_t run_from(size_t position) const { return size() - position % size(); }

  /// Where a copy of `bytes` starts, so that none of its pieces wraps.
  [[nodiscard]] size_t start_for(size_t bytes) const;

  /// Notes that the work queued so far on `stream` uses the ring up to `end`.
  Error mark(size_t end, backend::StreamHandle stream);
  /// Moves the tail past the marks that the device has reached.
  Error poll();
  /// Blocks until it has reached one more.
  Error wait();

  /// After a failure, when work may be queued that no mark covers: waits for the stream, and if
  /// that fails too, takes the ring out of use.
  void recover(backend::StreamHandle stream);

 private:
  struct Mark {
    backend::EventHandle event = nullptr;
    size_t end = 0;
  };

  [[nodiscard]] backend::EventHandle first_event() const {
    return marks_[first_mark_ % marks_.size()].event;
  }
  void pass_mark();
  void destroy_events();

  std::atomic<bool> leased_{false};
  bool broken_ = false;
  Range memory_;
  size_t head_ = 0;
  size_t tail_ = 0;
  /// That of the events.
  backend::Transfers* transfers_ = nullptr;
  /// The id of the present user's stream; a handle may since have passed to another.
  uint64_t user_ = 0;
  /// That of every pending mark's stream; empty if they are on several.
  std::optional<uint64_t> marked_by_;
  size_t first_mark_ = 0;
  size_t end_mark_ = 0;
  std::array<Mark, 1024> marks_{};
};

}  // namespace millpond::copy
