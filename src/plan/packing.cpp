#include "plan/packing.h"

namespace millpond::plan {

Packing::Packing(const Units& all, uint32_t memory, std::vector<uint32_t> chosen)
    : all_(&all),
      memory_(memory),
      chosen_(std::move(chosen)),
      canonical_(make_canonical(all, chosen_)) {
  const Instance& instance = canonical_.instance;
  Offsets offsets = instance.items.empty() ? Offsets() : first_plan(instance);
  const Bytes height = height_of(instance, offsets);
  known_ = {std::make_shared<Solution>(Solution{std::move(offsets), height}),
            canonical_.lower_bound};
}

// A unit that is never live still needs its bytes in the arena, and only the bound counts it.
size_t Packing::in_bytes(Bytes height) const {
  return static_cast<size_t>(std::max(height, canonical_.lower_bound) * canonical_.scale);
}

size_t Packing::size() const { return in_bytes(known_.best->height); }

size_t Packing::lower_bound() const { return proved_by(known_); }

size_t Packing::proved_by(const Knowledge& known) const {
  if (!all_->has_widened(chosen_)) {
    return in_bytes(known.lower_bound);
  }
  Bytes largest = 0;
  for (const uint32_t unit : chosen_) {
    largest =
        std::max(largest, std::max(all_->units[unit].fixed, Bytes{0}) + all_->units[unit].size);
  }
  return static_cast<size_t>(largest);
}

void Packing::search(std::optional<Bytes> goal, Ticks ticks, Budget& budget) {
  run_portfolio(canonical_.instance, goal, ticks, budget, known_, [&](const Knowledge& now) {
    return budget.report({memory_, in_bytes(now.best->height), proved_by(now)});
  });
}

void Packing::fit(size_t capacity, Ticks ticks, Budget& budget) {
  if (capacity < size()) {
    search(static_cast<Bytes>(capacity) / canonical_.scale, ticks, budget);
  }
}

void Packing::minimise(Ticks ticks, Budget& budget) { search(std::nullopt, ticks, budget); }

void Packing::write_offsets(std::span<Bytes> offsets) const {
  for (const uint32_t unit : chosen_) {
    offsets[unit] = std::max(all_->units[unit].fixed, Bytes{0});
  }
  for (size_t item = 0; item < canonical_.unit_of.size(); ++item) {
    offsets[canonical_.unit_of[item]] = known_.best->offsets[item] * canonical_.scale;
  }
}

}  // namespace millpond::plan
