#include "backends/cuda/sharing/borrower.h"

#include "core/failure.h"

namespace millpond::cuda::sharing {

bool Borrower::recall(const Secret& secret) noexcept {
  constexpr Socket::Timeout kPatience{2000};
  const Locked locked(mutex_);
  const Result<Parcel> reply = catch_host_exhaustion([&]() MILLPOND_REQUIRES(mutex_) {
    Result<Parcel> late = is_silent_ ? recalls_.receive({}) : Result(Parcel{});
    return late.ok() ? recalls_.ask({{.kind = Message::Kind::kRecall, .secret = secret}}, kPatience)
                     : std::move(late);
  });
  is_silent_ = reply.error() == Error::InvalidState;
  return reply.ok() ? reply->message.kind == Message::Kind::kDone
                    : reply.error() == Error::NotFound;
}

void RunLoan::recall() noexcept {
  if (const uint64_t steps = steps_; steps % 2 == 0 && is_held() && borrower_->recall(secret_)) {
    steps_at_recall_ = steps;
  }
}

}  // namespace millpond::cuda::sharing
