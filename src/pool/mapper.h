#pragma once

#include <map>

#include "pool/tally.h"
#include "pool/units.h"

namespace millpond::pool {

struct Page {
  size_t size = 0;
  PageHandle handle = 0;
  /// The plain allocation around a segment.
  Range allocation;
  bool created = false;
  bool mapped = false;
  /// Its mapping alone keeps it; there is no handle to release.
  bool shared = false;
  /// False for a page that is on its way back to the system.
  bool in_use = false;
};

using PageMap = std::map<Address, Page>;

/// Puts memory behind pages and takes it away, and counts both. A call that fails part way leaves
/// the page saying how far it got, so either call may follow. The pool's mutex guards it.
class Mapper {
 public:
  Mapper(VirtualPages* pages, Tally& parent) : source(pages), tally(&parent) {}

  /// The page still needs `grant_access`.
  Error attach(Address address, Page& page);
  /// The same from a descriptor; or, if that is -1, from new memory whose descriptor it becomes.
  Error attach_shared(Address address, Page& page, int& descriptor);
  Error detach(Address address, Page& page);
  Error grant_access(Range range, bool writable = true);

  VirtualPages* source;
  Tally tally;
  /// Memory calls made so far.
  uint64_t calls = 0;
};

}  // namespace millpond::pool
