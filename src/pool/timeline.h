#pragma once

#include <millpond/error.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "backend/fences.h"
#include "pool/units.h"

namespace millpond::pool {

/// Shared, so that a thread can wait on it with no lock held; it is never recorded again meanwhile.
using Event = std::shared_ptr<void>;

/// Throws std::bad_alloc.
Result<Event> make_event(Fences& fences, Domain domain);

/// How far a lane's stream has got. Frees are stamped with the open epoch; one event seals the
/// whole epoch, and the epoch is complete once that event is seen done. Epochs only ever rise, even
/// when the lane passes to another stream. The lane's lock guards it.
class Timeline {
 public:
  /// How many events may be in flight. Past that the newest is recorded again, so that the older
  /// ones still complete on a stream that never falls idle.
  static constexpr size_t kFewMarks = 4;
  /// For blocks that each wait for a moment of their own, and so never merge.
  static constexpr size_t kManyMarks = 1024;

  /// Throws std::bad_alloc.
  explicit Timeline(Fences& fences) : fences_(fences), marks_(kFewMarks) {}

  /// The epoch that follows all work queued so far.
  Epoch stamp() { return newest_ = open_; }

  [[nodiscard]] Epoch newest() const { return newest_; }
  [[nodiscard]] Epoch sealed() const { return sealed_; }
  [[nodiscard]] Epoch completed() const { return completed_; }
  [[nodiscard]] bool needs_seal() const { return newest_ > sealed_; }
  [[nodiscard]] bool is_idle() const { return newest_ <= completed_; }

  /// Records an event on `stream`, or on the whole device if that is null. A failure seals nothing.
  Error seal(StreamHandle stream, size_t most_marks = kFewMarks) noexcept;

  /// Seals up to `epoch` with an event that was recorded since `close` returned it.
  void seal_with(Event event, Epoch epoch);

  /// Asks the device which sealed epochs are complete.
  void poll();

  /// The first event that completes `epoch`; null if that is complete or not sealed.
  [[nodiscard]] Event event_for(Epoch epoch) const;

  /// Ends the open epoch without an event, for a fence made elsewhere, and returns the newest.
  Epoch close() {
    ++open_;
    return newest_;
  }
  void complete(Epoch epoch);

  [[nodiscard]] Domain domain() const { return domain_; }
  /// Only while idle.
  void set_domain(Domain domain);

  /// Event calls made so far.
  uint64_t calls = 0;

 private:
  struct Mark {
    Event event;
    Epoch epoch = 0;
  };

  [[nodiscard]] size_t next_mark(size_t most_marks) const {
    return in_flight_ < most_marks ? in_flight_ : in_flight_ - 1;
  }

  Epoch open_ = 1;
  Epoch newest_ = 0;
  Epoch completed_ = 0;
  Epoch sealed_ = 0;
  Fences& fences_;
  Domain domain_ = nullptr;
  /// The first `in_flight_` are recorded, oldest first.
  std::vector<Mark> marks_;
  size_t in_flight_ = 0;
};

}  // namespace millpond::pool
