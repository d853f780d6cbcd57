#include "pool/streams/epochs.h"

#include <algorithm>
#include <new>

namespace millpond::pool {

// Two threads may publish in either order, and the later epoch covers the earlier.
void Epochs::publish(Mark mark, size_t most_marks) noexcept {
  if (mark.epoch <= sealed_) {
    return;
  }
  sealed_ = mark.epoch;
  try {
    if (marks_.size() < most_marks) {
      marks_.emplace_back();
    }
  } catch (const std::bad_alloc&) {
    // The list is full, and replacing its newest only makes that epoch complete later.
  }
  marks_.back() = std::move(mark);
}

void Epochs::complete(Epoch epoch) {
  completed_ = std::max(completed_, epoch);
  sealed_ = std::max(sealed_, epoch);
  std::erase_if(marks_, [&](const Mark& mark) { return mark.epoch <= completed_; });
}

Epochs::Mark Epochs::mark_for(Epoch epoch) const {
  const auto first = std::partition_point(marks_.begin(), marks_.end(),
                                          [&](const Mark& mark) { return mark.epoch < epoch; });
  return epoch > completed_ && first != marks_.end() ? *first : Mark{};
}

}  // namespace millpond::pool
