#pragma once

#include <span>
#include <tuple>
#include <vector>

#include "plan/units.h"

namespace millpond::plan {

/// The start or the end of a patch.
struct PatchEdge {
  int64_t time;
  bool starts;
  size_t patch;

  friend bool operator<(const PatchEdge& a, const PatchEdge& b) {
    return std::tie(a.time, a.starts, a.patch) < std::tie(b.time, b.starts, b.patch);
  }
};

/// In order of time. Ends come before the starts of the same time.
std::vector<PatchEdge> edges_of(std::span<const Patch> patches);

/// Appends the union of `parts` as disjoint patches, each as wide and then as long as it can be, in
/// time that is close to linear in the two. False, part way, once `patches` has more than `most`.
bool add_union(std::span<const Patch> parts, size_t most, std::vector<Patch>& patches);

}  // namespace millpond::plan
