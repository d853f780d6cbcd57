#pragma once

// Structs that start with their size, from callers built against any version of the header.

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "c_api/conversions.h"

namespace millpond::c_api {

/// The struct's name, and its size in the first version that had it.
template <typename Struct>
struct FirstVersion;

// A field added later must not land in the tail padding of an earlier version.
#define MILLPOND_FIRST_VERSION(Struct, last_field)                                             \
  template <>                                                                                  \
  struct FirstVersion<Struct> {                                                                \
    static constexpr const char* kName = #Struct;                                              \
    static constexpr size_t kSize = offsetof(Struct, last_field) + sizeof(Struct::last_field); \
    static_assert(kSize % alignof(Struct) == 0);                                               \
  }

MILLPOND_FIRST_VERSION(millpond_device_info_t, fallback_reason);
MILLPOND_FIRST_VERSION(millpond_pool_stats_t, fence_calls);
MILLPOND_FIRST_VERSION(millpond_plan_buffer_t, alias_offset);
MILLPOND_FIRST_VERSION(millpond_plan_memory_t, name);
MILLPOND_FIRST_VERSION(millpond_plan_problem_t, memory_count);
MILLPOND_FIRST_VERSION(millpond_plan_options_t, context);
MILLPOND_FIRST_VERSION(millpond_plan_t, placement_count);

/// No version is larger, so a greater size is a field that was never set.
inline constexpr size_t kMaxStructSize = 4096;

template <typename Struct>
Error check_size(const Struct* theirs) {
  using First = FirstVersion<Struct>;
  if (theirs == nullptr) {
    return fail(Error::InvalidArgument, "the pointer to a %s is null", First::kName);
  }
  const size_t size = theirs->struct_size;
  if (size < First::kSize || size > kMaxStructSize || size % alignof(Struct) != 0) {
    return fail(Error::InvalidArgument, "`struct_size` is %zu; set it to sizeof(%s)", size,
                First::kName);
  }
  return Error::Ok;
}

/// Fields that the caller's version lacks are zero. Those that ours lacks must be.
template <typename Struct>
Result<Struct> read_struct(const Struct* theirs) {
  MILLPOND_TRY(check_size(theirs));
  const size_t shared = std::min(theirs->struct_size, sizeof(Struct));
  const auto* bytes = reinterpret_cast<const char*>(theirs);
  if (std::any_of(bytes + shared, bytes + theirs->struct_size,
                  [](char byte) { return byte != 0; })) {
    return fail(Error::NotSupported, "a %s sets a field that this version of Millpond lacks",
                FirstVersion<Struct>::kName);
  }
  Struct ours{};
  std::memcpy(&ours, theirs, shared);
  return ours;
}

/// Reads from an array, whose stride is the size of its first element.
template <typename Struct>
Result<Struct> read_element(const Struct* array, size_t index) {
  MILLPOND_TRY(check_size(array));
  const auto* element = reinterpret_cast<const Struct*>(reinterpret_cast<const char*>(array) +
                                                        index * array->struct_size);
  if (element->struct_size != array->struct_size) {
    return fail(Error::InvalidArgument, "`struct_size` is %zu; set it to sizeof(%s)",
                element->struct_size, FirstVersion<Struct>::kName);
  }
  return read_struct(element);
}

/// Writes the fields that both versions have, and leaves the size as it was.
template <typename Struct>
Error write_struct(Struct* theirs, Struct ours) {
  MILLPOND_TRY(check_size(theirs));
  ours.struct_size = theirs->struct_size;
  std::memcpy(theirs, &ours, std::min(ours.struct_size, sizeof(Struct)));
  return Error::Ok;
}

}  // namespace millpond::c_api
