#pragma once

#include <millpond/device.h>
#include <millpond/result.h>

#include <array>
#include <cstdint>

#include "core/descriptor.h"

namespace millpond::runtime {

/// Says what the memory behind a shared buffer's second descriptor is. The first is a sealed file
/// that holds exactly these bytes, so the layout of a version never changes.
struct ShareManifest {
  std::array<char, 8> magic{'M', 'I', 'L', 'L', 'P', 'O', 'N', 'D'};
  uint32_t version = 1;
  uint16_t device_type = 0;
  uint16_t read_only = 0;
  uint64_t size = 0;
  /// Processes may number their devices differently.
  std::array<uint8_t, 16> device_uuid{};
  uint64_t file_system = 0;
  uint64_t inode = 0;
};
static_assert(sizeof(ShareManifest) == 56);

/// Fills in the identity of `memory`.
Result<Descriptor> write_manifest(ShareManifest manifest, int memory);

/// InvalidArgument unless `file` is a whole manifest, and one of `memory`.
Result<ShareManifest> read_manifest(int file, int memory);

}  // namespace millpond::runtime
