#pragma once

#include <algorithm>
#include <cstddef>

namespace millpond::pool {

/// A count of physical bytes with its peak, which is part of its parent's.
class Tally {
 public:
  Tally() = default;
  explicit Tally(Tally* parent) : parent_(parent) {}

  void add(size_t bytes) {
    for (Tally* each = this; each != nullptr; each = each->parent_) {
      each->bytes_ += bytes;
      each->peak_ = std::max(each->peak_, each->bytes_);
    }
  }
  void remove(size_t bytes) {
    for (Tally* each = this; each != nullptr; each = each->parent_) {
      each->bytes_ -= bytes;
    }
  }

  [[nodiscard]] size_t bytes() const { return bytes_; }
  [[nodiscard]] size_t peak() const { return peak_; }
  void reset_peak() { peak_ = bytes_; }

 private:
  Tally* parent_ = nullptr;
  size_t bytes_ = 0;
  size_t peak_ = 0;
};

}  // namespace millpond::pool
