#pragma once

// Which physical memory is behind each address. All of it is under the driver's lock.

#include <map>
#include <memory>
#include <vector>

#include "fake_cuda/driver/calls.h"
#include "fake_cuda/driver/timeline.h"

namespace fake_cuda {

using DeviceSet = uint64_t;
inline constexpr DeviceSet kAllDevices = ~DeviceSet{0};
inline constexpr int kHost = -1;
constexpr DeviceSet only(int device) { return DeviceSet{1} << device; }

inline void* as_pointer(uintptr_t address) { return reinterpret_cast<void*>(address); }
inline uintptr_t as_address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

/// Ends the file of memory that can be exported.
struct SharedTrailer {
  uint32_t magic = 0xFA4EC0DA;
  int device = 0;
};

/// Physical memory of a device or of `kHost`. Physical addresses are never reused.
class Memory {
 public:
  /// Refuses if the device is full.
  Memory(int device, size_t bytes);
  ~Memory();
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  /// Makes the bytes appear at `address`, as yet with no access.
  void show_at(uintptr_t address);

  /// Moves the bytes to a file of their own. That waits for the first export, as it takes a
  /// descriptor.
  void move_to_own_file();
  /// Makes the bytes those of another process's file.
  void adopt(int file);
  /// That file, or -1.
  [[nodiscard]] int own_file() const { return own_file_; }

  bool fit_for_rdma = false;
  bool can_be_exported = false;

  [[nodiscard]] int device() const { return device_; }
  [[nodiscard]] Extent extent() const { return extent_; }

 private:
  int device_;
  Extent extent_;
  bool in_file_ = false;
  int own_file_ = -1;
};

enum class Origin : uint8_t { Map, Alloc, Register };

struct Mapping {
  Origin origin = Origin::Map;
  uintptr_t start = 0;
  size_t bytes = 0;
  /// Null once the mapping is removed; queued work may still point here.
  std::shared_ptr<Memory> memory;
  DeviceSet granted = 0;
  /// Every access made through this address, and not those through an alias.
  Marker uses;
  bool read_only = false;
};

void add_mapping(Origin origin, uintptr_t start, std::shared_ptr<Memory> memory, DeviceSet granted);

/// Does not wait: it is a violation if the host cannot know that the mapping is idle.
void remove_mapping(Mapping& mapping, const char* call);

/// The mapping that holds `address`, or null.
Mapping* mapping_at(uintptr_t address);

bool any_mapping_in(uintptr_t start, size_t bytes);

/// The part of a range that lies in one mapping.
struct Piece {
  std::shared_ptr<Mapping> mapping;
  uintptr_t address = 0;
  Extent extent;
};

/// Empty unless all of the range is mapped.
std::vector<Piece> pieces_of(Range range);

/// The reservation from cuMemAddressReserve that holds `address`; empty if there is none.
Range reservation_at(uintptr_t address);

/// Whether the range lies within one reservation from cuMemAddressReserve.
bool is_reserved(uintptr_t start, size_t bytes);

}  // namespace fake_cuda
