#pragma once

#include <array>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string_view>

#include "core/sizes.h"

namespace millpond {

/// The figure after `label` in a file such as /proc/meminfo, which gives it in KiB.
inline std::optional<size_t> kernel_bytes(const char* path, std::string_view label) noexcept {
  std::optional<size_t> bytes;
  if (FILE* file = std::fopen(path, "re")) {
    std::array<char, 128> line{};
    while (!bytes && std::fgets(line.data(), static_cast<int>(line.size()), file) != nullptr) {
      if (std::string_view(line.data()).starts_with(label)) {
        bytes = std::strtoull(line.data() + label.size(), nullptr, 10) * kKiB;
      }
    }
    std::fclose(file);
  }
  return bytes;
}

}  // namespace millpond
