#pragma once

#include <span>

namespace millpond {

/// A borrowed run of `T`.
template <typename T>
using Span = std::span<T>;

}  // namespace millpond
