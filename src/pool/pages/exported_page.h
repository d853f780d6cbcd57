#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "backend/loan.h"
#include "pool/device_lock.h"

namespace millpond::pool {

using Loans = std::vector<std::shared_ptr<Loan>>;

/// A page that other processes may ask for. It ends with the page, so a weak pointer to it tells
/// that page from a later one at the same address.
class ExportedPage {
 public:
  explicit ExportedPage(Address home) : home_(home) {}

  [[nodiscard]] Address home() const { return home_; }

  void add(const std::shared_ptr<Loan>& loan) DEVICE_LOCKED {
    std::erase_if(loans_, [&](const auto& each) { return each == loan || !each->is_held(); });
    loans_.push_back(loan);
  }
  [[nodiscard]] const Loans& loans() const DEVICE_LOCKED { return loans_; }
  /// Null if none is held.
  [[nodiscard]] const Loan* held_loan() const DEVICE_LOCKED {
    const auto found = std::find_if(loans_.begin(), loans_.end(),
                                    [](const auto& each) { return each->is_held(); });
    return found != loans_.end() ? found->get() : nullptr;
  }

 private:
  const Address home_;
  Loans loans_ DEVICE_GUARDED;
};

/// What another process needs of a page to map it.
struct LentPage {
  PageHandle handle = 0;
  size_t size = 0;
};

}  // namespace millpond::pool
