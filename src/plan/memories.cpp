#include "plan/memories.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "core/failure.h"
#include "plan/load_tree.h"
#include "plan/shortfall.h"
#include "plan/validate.h"

namespace millpond::plan {
namespace {

using List = std::vector<uint32_t>;
using Packings = std::vector<Packing>;

/// How many units that spoil a fit are found and left out one by one, before the rest go together.
constexpr int kMostExclusions = 16;

List joined(List first, std::span<const uint32_t> second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class Filler {
 public:
  Filler(const PlanProblem& problem, const Units& all, Budget& budget)
      : problem_(problem),
        all_(all),
        budget_(budget),
        named_(std::max<size_t>(problem.memories.size(), 1)) {
    for (uint32_t unit = 0; unit < all.units.size(); ++unit) {
      (all.units[unit].memory ? named_[*all.units[unit].memory] : unnamed_).push_back(unit);
    }
    // Among equal weights the larger go first, as they are the harder to place later.
    const auto rank = [&](uint32_t index) {
      const Unit& unit = all.units[index];
      const PlanBuffer& buffer = problem.buffers[unit.buffer];
      return std::tuple(-unit.weight, -unit.size, buffer.lower, buffer.upper, index);
    };
    std::sort(unnamed_.begin(), unnamed_.end(),
              [&](uint32_t a, uint32_t b) { return rank(a) < rank(b); });
  }

  Result<Packings> fill() {
    Packings packings;
    for (uint32_t memory = 0; memory < named_.size(); ++memory) {
      packings.emplace_back(all_, memory, named_[memory]);
      packings.back().fit(capacity(memory), budget_.left(), budget_);
      MILLPOND_TRY(require_fit(packings.back(), memory, true));
    }
    if (unnamed_.empty()) {
      return packings;
    }
    MILLPOND_TRY(require_room_in_all());

    Packings filled = packings;
    List rest = unnamed_;
    const auto last = static_cast<uint32_t>(named_.size() - 1);
    for (uint32_t memory = 0; memory < last && !rest.empty(); ++memory) {
      take_heaviest(filled[memory], memory, rest);
    }
    if (!rest.empty()) {
      filled.back() = try_fit(last, joined(named_.back(), rest), budget_.left() / 2);
    }
    if (filled.back().size() <= capacity(last)) {
      return filled;
    }
    if (try_every_choice(packings)) {
      return packings;
    }
    return require_fit(filled.back(), last, proved_);
  }

 private:
  [[nodiscard]] size_t capacity(uint32_t memory) const {
    return problem_.memories.empty() ? SIZE_MAX
                                     : problem_.memories[memory].capacity.value_or(SIZE_MAX);
  }

  Packing try_fit(uint32_t memory, List chosen, Ticks ticks) {
    Packing packing(all_, memory, std::move(chosen));
    packing.fit(capacity(memory), ticks, budget_);
    return packing;
  }

  // `no_choice` says that these units could not have gone elsewhere to any avail.
  [[nodiscard]] Error require_fit(const Packing& packing, uint32_t memory, bool no_choice) const {
    if (packing.size() <= capacity(memory)) {
      return Error::Ok;
    }
    const bool over = packing.lower_bound() > capacity(memory);
    return does_not_fit(problem_, all_, packing.chosen(), memory_name(problem_, memory),
                        capacity(memory), over ? packing.lower_bound() : packing.size(),
                        over && no_choice);
  }

  [[nodiscard]] Error require_room_in_all() const {
    size_t total = 0;
    uint32_t roomiest = 0;
    for (uint32_t memory = 0; memory < named_.size(); ++memory) {
      total += std::min(capacity(memory), kMaxPlanBytes - total);
      roomiest = capacity(memory) > capacity(roomiest) ? memory : roomiest;
    }
    for (const uint32_t unit : unnamed_) {
      if (const auto size = static_cast<size_t>(all_.units[unit].size); size > capacity(roomiest)) {
        return does_not_fit(problem_, all_, {&unit, 1},
                            memory_name(problem_, roomiest) + ", the largest", capacity(roomiest),
                            size, true);
      }
    }
    List everything(all_.units.size());
    std::iota(everything.begin(), everything.end(), 0U);
    const size_t peak = worst_moment(all_, everything).bytes;
    return peak <= total || all_.has_widened(everything)
               ? Error::Ok
               : does_not_fit(problem_, all_, everything, "all the memories together", total, peak,
                              true);
  }

  // Those of `wanted`, in its order, that keep the live bytes within the capacity.
  [[nodiscard]] List admit(uint32_t memory, const List& held,
                           std::span<const uint32_t> wanted) const {
    LoadTree load(all_);
    for (const uint32_t unit : held) {
      load.add(all_.patches_of(all_.units[unit]), 1);
    }
    List admitted;
    for (const uint32_t index : wanted) {
      const Unit& unit = all_.units[index];
      load.add(all_.patches_of(unit), 1);
      if (std::max(load.peak(), static_cast<size_t>(unit.size)) <= capacity(memory)) {
        admitted.push_back(index);
      } else {
        load.add(all_.patches_of(unit), -1);
      }
    }
    return admitted;
  }

  // Adds units from `rest` to a packing that fits, heaviest first. The live bytes say which could
  // fit; where no plan is found for them all, bisection finds the first that spoils it.
  void take_heaviest(Packing& packing, uint32_t memory, List& rest) {
    const Ticks reserve = budget_.left() / 4 * 3;
    const auto share = [&] { return (budget_.left() - std::min(reserve, budget_.left())) / 8; };
    List wanted = rest;
    for (int round = 0; round <= kMostExclusions && (round == 0 || share() != 0); ++round) {
      const List held = packing.chosen();
      const List admitted = admit(memory, held, wanted);
      size_t fits = 0;
      for (size_t fails = admitted.size() + 1, count = admitted.size(); count > fits;
           count = (fits + fails) / 2) {
        Packing tried = try_fit(memory, joined(held, std::span(admitted).first(count)), share());
        if (tried.size() <= capacity(memory)) {
          fits = count;
          packing = std::move(tried);
        } else {
          fails = count;
        }
      }
      if (fits == admitted.size()) {
        break;
      }
      wanted.erase(wanted.begin(), std::find(wanted.begin(), wanted.end(), admitted[fits]) + 1);
    }
    std::vector<bool> taken(all_.units.size());
    for (const uint32_t unit : packing.chosen()) {
      taken[unit] = true;
    }
    std::erase_if(rest, [&](uint32_t unit) { return taken[unit]; });
  }

  // Depth first over the memories of the unnamed units, in order of preference. `proved_` ends true
  // if every choice was shown not to fit.
  bool try_every_choice(Packings& packings) {
    struct Step {
      uint32_t memory;
      Packing before;
    };
    // Each step keeps a packing, and no search this deep would end anyway.
    constexpr size_t kMostChoices = 512;
    proved_ = unnamed_.size() <= kMostChoices;
    if (!proved_) {
      return false;
    }
    std::vector<Step> steps;
    for (uint32_t memory = 0; steps.size() < unnamed_.size();) {
      if (budget_.left() == 0 || !budget_.report({}) ||
          (memory == named_.size() && steps.empty())) {
        proved_ &= memory == named_.size() && steps.empty();
        return false;
      }
      if (memory == named_.size()) {
        memory = steps.back().memory;
        packings[memory++] = std::move(steps.back().before);
        steps.pop_back();
        continue;
      }
      const List chosen = joined(packings[memory].chosen(), {&unnamed_[steps.size()], 1});
      constexpr Ticks kTicksPerUnit = 2'000;
      budget_.charge(kTicksPerUnit * chosen.size());
      Packing tried = try_fit(memory, chosen, budget_.left() / 8);
      if (tried.size() <= capacity(memory)) {
        steps.push_back({memory, std::exchange(packings[memory], std::move(tried))});
        memory = 0;
      } else {
        proved_ &= tried.lower_bound() > capacity(memory++);
      }
    }
    return true;
  }

  const PlanProblem& problem_;
  const Units& all_;
  Budget& budget_;
  std::vector<List> named_;
  /// Heaviest first.
  List unnamed_;
  bool proved_ = false;
};

}  // namespace

Result<Packings> fill_memories(const PlanProblem& problem, const Units& all, Budget& budget) {
  return Filler(problem, all, budget).fill();
}

}  // namespace millpond::plan
