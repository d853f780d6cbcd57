#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace millpond {

/// After this, `count` more elements can be added without a throw. Growth stays geometric.
template <typename T>
void reserve_more(std::vector<T>& items, size_t count) {
  if (items.capacity() - items.size() < count) {
    items.reserve(std::max(items.size() + count, 2 * items.size()));
  }
}

}  // namespace millpond
