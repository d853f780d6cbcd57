#include "cli/replay/doubts.h"

#include "core/address_limit.h"

namespace millpond::cli {

std::vector<std::string> doubts_of_replay(const DeviceInfo& info) {
  if (!info.virtual_memory) {
    return {
        std::string(
            "the pool fell back to plain segments, which need more memory than its pages do, so "
            "these are not its usual figures: ") +
        info.fallback_reason};
  }
  // Past half of the limit, the pool drops the windows that it would use again.
  if (fewest_addresses_left() < address_limit() / 2) {
    return {
        "under this `ulimit -v` the pool may have grown where it would have moved pages, so the "
        "reserved figure may be too high"};
  }
  return {};
}

}  // namespace millpond::cli
