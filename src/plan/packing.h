#pragma once

#include <span>
#include <string>

#include "plan/canonical.h"
#include "plan/portfolio.h"

namespace millpond::plan {

/// Some units in one memory, with the best plan for them so far. Sizes are in the user's bytes.
/// Calls may throw std::bad_alloc.
class Packing {
 public:
  /// Makes a first plan. `all` must outlive it.
  Packing(const Units& all, uint32_t memory, std::vector<uint32_t> chosen);

  /// Searches, for up to `ticks`, until it fits or is proved not to.
  void fit(size_t capacity, Ticks ticks, Budget& budget);
  /// Searches, for up to `ticks`, until it is proved smallest.
  void minimise(Ticks ticks, Budget& budget);

  [[nodiscard]] const std::vector<uint32_t>& chosen() const { return chosen_; }
  [[nodiscard]] size_t size() const;
  [[nodiscard]] size_t lower_bound() const;

  /// Writes the offset of each chosen unit, at the unit's index.
  void write_offsets(std::span<Bytes> offsets) const;

 private:
  void search(std::optional<Bytes> goal, Ticks ticks, Budget& budget);
  [[nodiscard]] size_t in_bytes(Bytes height) const;
  [[nodiscard]] size_t proved_by(const Knowledge& known) const;

  const Units* all_;
  uint32_t memory_;
  std::vector<uint32_t> chosen_;
  Canonical canonical_;
  Knowledge known_;
};

}  // namespace millpond::plan
