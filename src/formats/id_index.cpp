#include "formats/id_index.h"

#include <algorithm>

namespace millpond::formats {

IdIndex::IdIndex(const std::vector<std::string_view>& ids) : ids_(ids) {
  entries_.reserve(ids.size());
  for (const std::string_view id : ids) {
    entries_.push_back({std::hash<std::string_view>()(id), entries_.size()});
  }
  std::stable_sort(entries_.begin(), entries_.end(), [&](const Entry& a, const Entry& b) {
    return a.hash != b.hash ? a.hash < b.hash : ids[a.place] < ids[b.place];
  });
}

std::optional<size_t> IdIndex::find(std::string_view id) const {
  const size_t hash = std::hash<std::string_view>()(id);
  const auto found = std::partition_point(entries_.begin(), entries_.end(), [&](const Entry& each) {
    return each.hash != hash ? each.hash < hash : ids_[each.place] < id;
  });
  const bool known = found != entries_.end() && ids_[found->place] == id;
  return known ? std::optional(found->place) : std::nullopt;
}

std::optional<size_t> IdIndex::first_repeat() const {
  size_t first = ids_.size();
  for (size_t at = 1; at < entries_.size(); ++at) {
    const Entry& before = entries_[at - 1];
    if (before.hash == entries_[at].hash && ids_[before.place] == ids_[entries_[at].place]) {
      first = std::min(first, entries_[at].place);
    }
  }
  return first < ids_.size() ? std::optional(first) : std::nullopt;
}

}  // namespace millpond::formats
