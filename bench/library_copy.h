#pragma once

#include <millpond/c_api.h>

#include <cstdint>
#include <memory>
#include <string>

#include "contender.h"

namespace millpond::bench {

bool is_library_shared();

/// The file of the libmillpond.so that this program is linked to. Throws in a static build.
std::string linked_library_path();

/// A libmillpond.so of any version, loaded anew: with code, data and pools that it shares with no
/// other copy, even of the same file. It stays loaded until the process ends.
class LibraryCopy {
 public:
  /// The part of the C interface that is called.
  struct Calls {
    decltype(&millpond_last_error_message) last_error_message;
    decltype(&millpond_allocate_async) allocate_async;
    decltype(&millpond_deallocate_async) deallocate_async;
    decltype(&millpond_bound_stream_bind) bind;
    decltype(&millpond_bound_stream_destroy) unbind;
    decltype(&millpond_bound_stream_allocate) bound_allocate;
    decltype(&millpond_bound_stream_deallocate) bound_deallocate;
    decltype(&millpond_pool_stats) pool_stats;
    decltype(&millpond_trim) trim;
  };

  explicit LibraryCopy(const std::string& path);

  [[nodiscard]] std::unique_ptr<Contender> start_bound(const Setting& setting) const;
  [[nodiscard]] std::unique_ptr<Contender> start_raw(const Setting& setting) const;

  /// How many blocks this copy's pool has handed out.
  [[nodiscard]] uint64_t allocations(Device device) const;
  void trim(Device device) const;

 private:
  Calls calls_{};
};

}  // namespace millpond::bench
