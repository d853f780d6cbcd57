#pragma once

#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <span>

#include "backend/transfers.h"
#include "core/failure.h"

namespace millpond::test {

/// A device in host memory that does its work, in one queue for all streams, only when the host
/// waits for it. So an engine that reuses or reads a ring too early gets the wrong bytes.
class LazyDevice final : public backend::Transfers {
 public:
  Result<Address> allocate_pinned(size_t size) override {
    ++pin_attempts_;
    if (!can_pin_) {
      return fail(Error::MemoryAllocationFailed, "nothing can be pinned");
    }
    pinned_bytes_ += size;
    return to_address(std::aligned_alloc(4 * kKiB, size));
  }
  Error free_pinned(Range memory) override {
    pinned_bytes_ -= memory.size();
    std::free(to_pointer(memory.start));
    return Error::Ok;
  }

  Result<uint64_t> stream_id(backend::StreamHandle stream) override { return to_address(stream); }
  Error synchronize(backend::StreamHandle /*stream*/) override {
    run_until(queued_);
    return Error::Ok;
  }
  bool synchronize_quietly(backend::StreamHandle stream) override {
    return synchronize(stream) == Error::Ok;
  }

  Error queue_copy(void* dst, const void* src, size_t size,
                   backend::StreamHandle /*stream*/) override {
    if (queued_ == failing_) {
      return fail(Error::Internal, "the link is down");
    }
    queue([=] { std::memcpy(dst, src, size); });
    return Error::Ok;
  }
  bool can_scatter() override { return can_scatter_; }
  Error queue_scatter(const backend::Scatter& scatter, backend::StreamHandle /*stream*/) override {
    for (const auto& fragment : std::span(scatter.fragments).first(scatter.count)) {
      if ((scatter.staging + fragment.offset - fragment.device) % backend::Scatter::kWordSize !=
          0) {
        return fail(Error::Internal, "a fragment's ends are not aligned alike");
      }
    }
    queue([scatter] {
      for (const auto& fragment : std::span(scatter.fragments).first(scatter.count)) {
        void* device = to_pointer(fragment.device);
        void* staged = to_pointer(scatter.staging + fragment.offset);
        const bool up = scatter.to_device != 0;
        std::memcpy(up ? device : staged, up ? staged : device, fragment.size);
      }
    });
    return Error::Ok;
  }

  // An event is the length that the queue had reached when it was recorded.
  Result<backend::EventHandle> create_event() override {
    ++events_;
    return backend::EventHandle{new size_t{0}};
  }
  void destroy_event(backend::EventHandle event) override {
    --events_;
    delete static_cast<size_t*>(event);
  }
  Error record(backend::EventHandle event, backend::StreamHandle /*stream*/) override {
    *static_cast<size_t*>(event) = queued_;
    return Error::Ok;
  }
  Result<bool> is_done(backend::EventHandle event) override {
    return *static_cast<size_t*>(event) <= done();
  }
  Error wait(backend::EventHandle event) override {
    run_until(*static_cast<size_t*>(event));
    return Error::Ok;
  }

  void queue(std::function<void()> work) {
    pending_.push_back(std::move(work));
    ++queued_;
  }
  void refuse_to_pin() { can_pin_ = false; }
  void refuse_to_scatter() { can_scatter_ = false; }
  /// Copies fail once `count` more have been queued.
  void fail_after(size_t count) { failing_ = queued_ + count; }
  void repair() { failing_ = SIZE_MAX; }

  [[nodiscard]] size_t queued() const { return queued_; }
  [[nodiscard]] size_t done() const { return queued_ - pending_.size(); }
  [[nodiscard]] size_t pinned_bytes() const { return pinned_bytes_; }
  [[nodiscard]] int pin_attempts() const { return pin_attempts_; }
  [[nodiscard]] int events() const { return events_; }

 private:
  void run_until(size_t end) {
    for (; done() < end; pending_.pop_front()) {
      pending_.front()();
    }
  }

  std::deque<std::function<void()>> pending_;
  size_t queued_ = 0;
  size_t failing_ = SIZE_MAX;
  size_t pinned_bytes_ = 0;
  int pin_attempts_ = 0;
  int events_ = 0;
  bool can_pin_ = true;
  bool can_scatter_ = true;
};

}  // namespace millpond::test
