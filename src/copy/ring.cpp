#include "copy/ring.h"

#include <utility>

#include "core/failure.h"

namespace millpond::copy {

Error Ring::allocate(backend::Transfers& transfers, size_t size) {
  const Result<Address> start = transfers.allocate_pinned(size);
  MILLPOND_TRY(start.error());
  memory_ = {*start, *start + size};
  return Error::Ok;
}

Error Ring::release() {
  // The device may still write to a broken ring.
  if (size() == 0 || broken_) {
    return Error::Ok;
  }
  while (!is_idle()) {
    MILLPOND_TRY(transfers_->wait_outside_copy(first_event()));
    pass_mark();
  }
  MILLPOND_TRY(transfers_->free_pinned(memory_));
  memory_ = {};
  destroy_events();
  return Error::Ok;
}

bool Ring::suits(const backend::Transfers& transfers, uint64_t stream_id,
                 size_t upload_bytes) const {
  const bool same_stream = marked_by_ == stream_id;
  const bool has_room = upload_bytes != 0 &&
                        start_for(upload_bytes) + upload_bytes <= tail_ + size() &&
                        end_mark_ - first_mark_ < marks_.size() / 2;
  return !broken_ && (is_idle() || (transfers_ == &transfers && (same_stream || has_room)));
}

void Ring::adopt(backend::Transfers& transfers, uint64_t stream_id) {
  user_ = stream_id;
  if (is_idle()) {
    head_ = tail_ = 0;
  }
  if (transfers_ != &transfers) {
    destroy_events();
    transfers_ = &transfers;
  }
}

void Ring::destroy_events() {
  for (Mark& each : marks_) {
    if (each.event != nullptr) {
      transfers_->destroy_event(std::exchange(each.event, nullptr));
    }
  }
}

size_t Ring::start_for(size_t bytes) const {
  const size_t start = round_up(head_, kMinAlignment);
  return start % kPieceSize + bytes <= kPieceSize ? start : round_up(head_, kPieceSize);
}

Error Ring::mark(size_t end, backend::StreamHandle stream) {
  if (end_mark_ - first_mark_ == marks_.size()) {
    MILLPOND_TRY(wait());
  }
  Mark& next = marks_[end_mark_ % marks_.size()];
  if (next.event == nullptr) {
    const Result<backend::EventHandle> made = transfers_->create_event();
    MILLPOND_TRY(made.error());
    next.event = *made;
  }
  MILLPOND_TRY(transfers_->record(next.event, stream));
  marked_by_ = is_idle() || marked_by_ == user_ ? std::optional(user_) : std::nullopt;
  next.end = head_ = end;
  ++end_mark_;
  return Error::Ok;
}

// The event goes to the next mark to be made, so that a long copy needs only a few.
void Ring::pass_mark() {
  Mark& passed = marks_[first_mark_++ % marks_.size()];
  tail_ = passed.end;
  for (size_t index = end_mark_; index < first_mark_ - 1 + marks_.size(); ++index) {
    if (backend::EventHandle& event = marks_[index % marks_.size()].event; event == nullptr) {
      std::swap(event, passed.event);
      break;
    }
  }
}

Error Ring::poll() {
  while (!is_idle()) {
    const Result<bool> done = transfers_->is_done(first_event());
    if (!*done) {
      return done.error();
    }
    pass_mark();
  }
  return Error::Ok;
}

Error Ring::wait() {
  MILLPOND_TRY(transfers_->wait(first_event()));
  pass_mark();
  return Error::Ok;
}

void Ring::recover(backend::StreamHandle stream) {
  broken_ = !transfers_->synchronize_quietly(stream);
}

}  // namespace millpond::copy
