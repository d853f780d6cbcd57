#include "pool/timeline.h"

#include "core/failure.h"

namespace millpond::pool {

Result<Event> make_event(Fences& fences, Domain domain) {
  const Result<EventHandle> handle = fences.create_event(domain);
  MILLPOND_TRY(handle.error());
  return Event(*handle, [&fences](EventHandle event) { fences.destroy_event(event); });
}

Error Timeline::seal(StreamHandle stream, size_t most_marks) noexcept {
  if (!needs_seal()) {
    return Error::Ok;
  }
  return catch_host_exhaustion([&] {
    if (next_mark(most_marks) == marks_.size()) {
      poll();
    }
    const size_t index = next_mark(most_marks);
    marks_.resize(std::max(marks_.size(), index + 1));
    Mark& mark = marks_[index];
    Event fresh;
    if (mark.event.use_count() != 1) {
      Result<Event> made = make_event(fences_, domain_);
      MILLPOND_TRY(made.error());
      fresh = std::move(*made);
    }
    const EventHandle event = fresh ? fresh.get() : mark.event.get();
    ++calls;
    MILLPOND_TRY(stream != nullptr ? fences_.record(event, stream, domain_)
                                   : fences_.record_device(event));
    if (fresh) {
      mark.event = std::move(fresh);
    }
    mark.epoch = sealed_ = open_++;
    in_flight_ = index + 1;
    return Error::Ok;
  });
}

void Timeline::seal_with(Event event, Epoch epoch) {
  if (epoch > sealed_) {
    const size_t index = next_mark(kFewMarks);
    marks_[index] = {std::move(event), sealed_ = epoch};
    in_flight_ = index + 1;
  }
}

void Timeline::poll() {
  const auto is_done = [&](size_t index) {
    ++calls;
    return fences_.is_done(marks_[index].event.get());
  };
  size_t done = in_flight_ != 0 && is_done(in_flight_ - 1) ? in_flight_ : 0;
  while (done + 1 < in_flight_ && is_done(done)) {
    ++done;
  }
  if (done != 0) {
    complete(marks_[done - 1].epoch);
  }
}

void Timeline::complete(Epoch epoch) {
  completed_ = std::max(completed_, epoch);
  sealed_ = std::max(sealed_, epoch);
  size_t done = 0;
  while (done < in_flight_ && marks_[done].epoch <= completed_) {
    ++done;
  }
  std::rotate(marks_.data(), marks_.data() + done, marks_.data() + in_flight_);
  in_flight_ -= done;
}

Event Timeline::event_for(Epoch epoch) const {
  for (size_t index = 0; index < in_flight_ && epoch > completed_; ++index) {
    if (marks_[index].epoch >= epoch) {
      return marks_[index].event;
    }
  }
  return nullptr;
}

void Timeline::set_domain(Domain domain) {
  if (domain != domain_) {
    std::fill(marks_.begin(), marks_.end(), Mark{});
    in_flight_ = 0;
    domain_ = domain;
  }
}

}  // namespace millpond::pool
