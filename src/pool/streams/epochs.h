#pragma once

#include <vector>

#include "pool/streams/events.h"

namespace millpond::pool {

/// How far a stream has got. It only keeps books, and makes no driver call.
///
/// A free is stamped with the open epoch. An epoch is *closed* when later frees get a later one,
/// *sealed* once an event recorded after that has been published here, and *complete* once that
/// event is seen done. Epochs only ever rise, even when their cache passes to another stream.
class Epochs {
 public:
  /// How many events may be in flight. Past that the newest is replaced, so that the older ones
  /// still complete on a stream that never falls idle.
  static constexpr size_t kFewMarks = 4;
  /// For blocks that each wait for a moment of their own, and so never merge.
  static constexpr size_t kManyMarks = 1024;

  /// An event, and the last epoch that it covers.
  struct Mark {
    Event event;
    Epoch epoch = 0;
  };

  /// Throws std::bad_alloc.
  Epochs() { marks_.reserve(kFewMarks); }

  /// The epoch that follows all work queued so far.
  Epoch stamp() { return newest_ = open_; }
  /// Returns the newest epoch, which any event recorded from now on covers.
  Epoch close() {
    ++open_;
    return newest_;
  }
  void publish(Mark mark, size_t most_marks) noexcept;
  void complete(Epoch epoch);

  [[nodiscard]] Epoch newest() const { return newest_; }
  [[nodiscard]] Epoch sealed() const { return sealed_; }
  [[nodiscard]] Epoch completed() const { return completed_; }
  [[nodiscard]] bool is_open_stamped() const { return newest_ == open_; }
  [[nodiscard]] bool needs_seal() const { return newest_ > sealed_; }
  [[nodiscard]] bool is_idle() const { return newest_ <= completed_; }

  /// The first that completes `epoch`; its event is null if that is complete or not sealed.
  [[nodiscard]] Mark mark_for(Epoch epoch) const;
  [[nodiscard]] bool is_full() const { return marks_.size() == marks_.capacity(); }

 private:
  Epoch open_ = 1;
  Epoch newest_ = 0;
  Epoch completed_ = 0;
  Epoch sealed_ = 0;
  /// Those in flight, oldest first.
  std::vector<Mark> marks_;
};

}  // namespace millpond::pool
