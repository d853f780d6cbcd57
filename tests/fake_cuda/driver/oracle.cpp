#include "fake_cuda/driver/oracle.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string_view>

#include "fake_cuda/driver/address_space.h"

namespace fake_cuda {
namespace {

struct History {
  Point write;
  std::vector<Point> reads;
};

/// Each entry covers the physical bytes from its key to the next.
struct Histories : std::map<uint64_t, History> {
  Histories() { emplace(0, History{}); }

  iterator split_at(uint64_t address) {
    const auto before = std::prev(upper_bound(address));
    return try_emplace(address, before->second).first;
  }
};

struct Access {
  Piece piece;
  bool writes = false;
  /// Of pinned bytes that nothing may change before the access runs.
  std::optional<size_t> checksum = std::nullopt;
};

void report_race(const Access& access, Point now, const char* earlier_kind, Point earlier) {
  const std::string who = now.step == 0 ? "the host" : "queue " + std::to_string(now.timeline);
  violation(
      "race: a %s of %zu bytes at %#zx by %s is not ordered after a %s by queue %zu, step %zu",
      access.writes ? "write" : "read", access.piece.extent.bytes, access.piece.address,
      who.c_str(), earlier_kind, earlier.timeline, earlier.step);
}

/// False after a race, so that one access is reported once.
bool check(const History& history, const Access& access, Point now, const Marker& place) {
  if (!place.follows(history.write)) {
    report_race(access, now, "write", history.write);
    return false;
  }
  for (const Point read : history.reads) {
    if (access.writes && !place.follows(read)) {
      report_race(access, now, "read", read);
      return false;
    }
  }
  return true;
}

void record(const Access& access, Point now, const Marker& place) {
  if (config().concurrent) {
    return;
  }
  auto& histories = immortal<Histories>();
  const Extent extent = access.piece.extent;
  const auto first = histories.split_at(extent.start);
  const auto end = histories.split_at(extent.start + extent.bytes);
  bool ordered = true;
  for (auto entry = first; entry != end; ++entry) {
    ordered = ordered && check(entry->second, access, now, place);
    if (!access.writes) {
      std::erase_if(entry->second.reads, [&](Point read) { return place.follows(read); });
      entry->second.reads.push_back(now);
    }
  }
  if (access.writes) {
    histories.erase(std::next(first), end);
    first->second = {now, {}};
  }
  access.piece.mapping->uses.join(now);
}

/// Adds the pieces of `range` to `accesses`; false if `devices` may not touch all of it.
bool resolve(Range range, bool writes, DeviceSet devices, std::vector<Access>& accesses) {
  const std::vector<Piece> pieces = pieces_of(range);
  const bool allowed = std::all_of(pieces.begin(), pieces.end(), [&](const Piece& piece) {
    return (piece.mapping->granted & devices) != 0 && !(writes && piece.mapping->read_only);
  });
  if (range.bytes != 0 && (pieces.empty() || !allowed)) {
    violation("bad address: %zu bytes at %p are %s", range.bytes, range.start,
              allowed ? "not all mapped" : "not granted to the device");
    return false;
  }
  for (const Piece& piece : pieces) {
    accesses.push_back({piece, writes});
  }
  return true;
}

size_t checksum_of(const Piece& piece) {
  const auto* start = static_cast<const char*>(as_pointer(piece.address));
  return std::hash<std::string_view>{}({start, piece.extent.bytes});
}

bool awaits_a_write(Extent extent) {
  const auto& histories = immortal<Histories>();
  return std::any_of(std::prev(histories.upper_bound(extent.start)),
                     histories.lower_bound(extent.start + extent.bytes),
                     [](const auto& entry) { return !Marker{}.follows(entry.second.write); });
}

/// The library does not declare its own writes to pinned memory, so they are found by their effect.
void take_checksums(std::vector<Access>& accesses) {
  for (Access& access : accesses) {
    if (access.piece.mapping->origin == Origin::Register && !awaits_a_write(access.piece.extent)) {
      access.checksum = checksum_of(access.piece);
    }
  }
}

void compare_checksums(const std::vector<Access>& accesses) {
  for (const Access& access : accesses) {
    if (access.checksum && *access.checksum != checksum_of(access.piece)) {
      violation("race: %zu pinned bytes at %#zx changed under queued work",
                access.piece.extent.bytes, access.piece.address);
      return;
    }
  }
}

void host_access(Range range, bool writes) {
  const Lock lock;
  std::vector<Access> accesses;
  resolve(range, writes, kAllDevices, accesses);
  for (const Access& access : accesses) {
    record(access, Point{}, Marker{});
  }
}

}  // namespace

void submit(const Work& work, int device, Timeline timeline, Marker& tail) {
  const DeviceSet devices = work.is_copy ? kAllDevices : only(device);
  std::vector<Access> accesses;
  bool resolved = true;
  for (const Range range : work.reads) {
    resolved = resolve(range, false, devices, accesses) && resolved;
  }
  for (const Range range : work.writes) {
    resolved = resolve(range, true, devices, accesses) && resolved;
  }
  if (resolved && work.body && !config().concurrent) {
    take_checksums(accesses);
  }
  // A body that would fault is skipped, so that the test lives to read the violation.
  const Point now = tail.append(timeline, [accesses, body = resolved ? work.body : nullptr] {
    const auto mapped = [](const Access& access) {
      return access.piece.mapping->memory != nullptr;
    };
    if (body && std::all_of(accesses.begin(), accesses.end(), mapped)) {
      compare_checksums(accesses);
      body();
    }
  });
  for (const Access& access : accesses) {
    record(access, now, tail);
  }
}

void forget(Extent extent) {
  auto& histories = immortal<Histories>();
  histories.erase(histories.upper_bound(extent.start),
                  histories.lower_bound(extent.start + extent.bytes));
}

void host_read(Range range) { host_access(range, false); }
void host_write(Range range) { host_access(range, true); }

}  // namespace fake_cuda
