#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

namespace millpond::formats {

/// Finds ids in a list, which it borrows. Sorting makes it quicker to build than a hash table, and
/// no choice of ids makes it slow.
class IdIndex {
 public:
  explicit IdIndex(const std::vector<std::string_view>& ids);

  /// The first place that has `id`.
  [[nodiscard]] std::optional<size_t> find(std::string_view id) const;
  /// The first place whose id is at an earlier place too.
  [[nodiscard]] std::optional<size_t> first_repeat() const;

 private:
  struct Entry {
    size_t hash;
    size_t place;
  };

  const std::vector<std::string_view>& ids_;
  /// By hash, then id, then place.
  std::vector<Entry> entries_;
};

}  // namespace millpond::formats
