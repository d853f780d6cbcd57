#pragma once

// Keeps a tag's memory from leaving under another Python thread that is using it. All of this needs
// the GIL, which guards it.

#include <millpond/device.h>

#include <cstdint>

namespace millpond::python {

/// Raises if the address is in a tag that is asleep, or about to leave.
void require_awake(const void* address);

/// One call's claims on tags, which last as long as it does.
class TagClaims {
 public:
  TagClaims() = default;
  ~TagClaims();
  TagClaims(const TagClaims&) = delete;
  TagClaims& operator=(const TagClaims&) = delete;

  /// For a copy: keeps the address's tag, if it has one, where it is. Raises as `require_awake`.
  void use(uintptr_t address);
  /// For a sleep or a move: refuses later uses, and waits for those of other threads.
  void close(Device device, const char* tag);
};

}  // namespace millpond::python
