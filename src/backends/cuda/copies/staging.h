#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "backends/cuda/driver.h"
#include "core/range.h"

namespace millpond::cuda {

/// What one thread copies at a time between the caller's memory and a ring.
inline constexpr size_t kPieceSize = 128 * kKiB;

/// Pinned memory that copies pass through in order. Positions count bytes for ever, and wrap around
/// it. The device may be using those from `tail` to `head`, as a queue of events tells.
///
/// It has one user at a time, who is in relaxed capture mode and in its stream's context.
class Ring {
 public:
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
  Error mark(size_t end, CUstream stream);
  /// Moves the tail past the marks that the device has reached.
  Error poll();
  /// Blocks until it has reached one more.
  Error wait();

  /// After a failure, when work may be queued that no mark covers: waits for the stream, and if
  /// that fails too, takes the ring out of use.
  void recover(CUstream stream);

 private:
  friend class Staging;

  struct Mark {
    CUevent event = nullptr;
    size_t end = 0;
  };

  [[nodiscard]] bool suits(CUcontext context, uint64_t stream_id, size_t upload_bytes) const;
  void adopt(CUcontext context, uint64_t stream_id);
  void pass_mark();

  std::atomic<bool> taken_{false};
  bool broken_ = false;
  Range memory_;
  size_t head_ = 0;
  size_t tail_ = 0;
  /// That of the events.
  CUcontext context_ = nullptr;
  /// The id of the present user's stream; a handle may since have passed to another.
  uint64_t user_ = 0;
  /// That of every pending mark's stream; empty if they are on several.
  std::optional<uint64_t> marked_by_;
  size_t first_mark_ = 0;
  size_t end_mark_ = 0;
  std::array<Mark, 1024> marks_{};
};

/// The staging area: a few rings, so that several threads can copy at once. Thread-safe.
class Staging {
 public:
  struct Return {
    void operator()(Ring* ring) const { ring->taken_.store(false, std::memory_order_release); }
  };
  using Lease = std::unique_ptr<Ring, Return>;

  /// A ring in which the copy would wait for no stream but its own, or null if there is none. It
  /// never waits for one. `upload_bytes` is 0 for a download. `context` is a primary one, and
  /// the stream is its own or a green context's.
  static Result<Lease> lease(CUcontext context, CUstream stream, size_t upload_bytes) noexcept;

  /// Gives back the memory of the rings that nothing is using.
  static Error trim() noexcept;

 private:
  static Lease take(Ring& ring) {
    return Lease(ring.taken_.exchange(true, std::memory_order_acquire) ? nullptr : &ring);
  }
};

}  // namespace millpond::cuda
