#include "library_copy.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <cerrno>
#include <fstream>
#include <stdexcept>
#include <system_error>
#include <vector>

#include "timed_loops.h"

namespace millpond::bench {
namespace {

using Calls = LibraryCopy::Calls;

void* load_anew(const std::string& path) {
  // The loader gives back a library that it has already, by its name or by its file. This file is
  // new, and stays open so that its name is never used again.
  const int descriptor = memfd_create("libmillpond.so", MFD_CLOEXEC);
  if (descriptor < 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a file in memory");
  }
  const std::string name = "/proc/self/fd/" + std::to_string(descriptor);
  if (!(std::ofstream(name, std::ios::binary) << std::ifstream(path, std::ios::binary).rdbuf())
           .flush()) {
    throw std::runtime_error("cannot copy " + path);
  }
  // Without deep binding, the copy would take the virtual tables of the library that is linked in.
  void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
  if (library == nullptr) {
    throw std::runtime_error("cannot load " + path + ": " + dlerror());
  }
  return library;
}

millpond_device_t to_c(Device device) {
  return {device.is_cpu() ? MILLPOND_DEVICE_CPU : MILLPOND_DEVICE_CUDA, device.index()};
}

void check(const Calls& calls, millpond_error_t error) {
  if (error != MILLPOND_OK) [[unlikely]] {
    throw std::runtime_error(calls.last_error_message());
  }
}

millpond_pool_stats_t stats_of(const Calls& calls, millpond_device_t device) {
  millpond_pool_stats_t stats{.struct_size = sizeof(stats)};
  check(calls, calls.pool_stats(device, &stats));
  return stats;
}

class RawInCopy {
 public:
  RawInCopy(const Setting& setting, const Calls& calls)
      : calls_(calls), device_(to_c(setting.device)), streams_(setting.streams) {}

  void* allocate(size_t bytes, size_t stream) {
    void* data = nullptr;
    check(calls_, calls_.allocate_async(&data, bytes, 0, device_, streams_[stream]));
    return data;
  }

  void deallocate(Block block, size_t stream) {
    calls_.deallocate_async(block.data, device_, streams_[stream]);
  }

  size_t peak_reserved_bytes() { return stats_of(calls_, device_).peak_reserved_bytes; }

 private:
  Calls calls_;
  millpond_device_t device_;
  std::vector<millpond_stream_t> streams_;
};

class BoundInCopy {
 public:
  BoundInCopy(const Setting& setting, const Calls& calls)
      : calls_(calls), device_(to_c(setting.device)) {
    for (CUstream_st* stream : setting.streams) {
      millpond_bound_stream_t* bound = nullptr;
      check(calls, calls.bind(&bound, device_, stream));
      bound_.emplace_back(bound, calls.unbind);
    }
  }

  void* allocate(size_t bytes, size_t stream) {
    void* data = nullptr;
    check(calls_, calls_.bound_allocate(bound_[stream].get(), &data, bytes, 0));
    return data;
  }

  void deallocate(Block block, size_t stream) {
    calls_.bound_deallocate(bound_[stream].get(), block.data);
  }

  size_t peak_reserved_bytes() { return stats_of(calls_, device_).peak_reserved_bytes; }

 private:
  Calls calls_;
  millpond_device_t device_;
  std::vector<std::unique_ptr<millpond_bound_stream_t, decltype(Calls::unbind)>> bound_;
};

}  // namespace

bool is_library_shared() { return dlsym(RTLD_DEFAULT, "millpond_allocate_async") != nullptr; }

std::string linked_library_path() {
  const void* function = dlsym(RTLD_DEFAULT, "millpond_allocate_async");
  Dl_info library{};
  if (function == nullptr || dladdr(function, &library) == 0) {
    throw std::runtime_error("a baseline can be compared only with a shared build of Millpond");
  }
  return library.dli_fname;
}

LibraryCopy::LibraryCopy(const std::string& path) {
  void* library = load_anew(path);
  const auto find = [&]<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    if (function == nullptr) {
      throw std::runtime_error(path + " has no " + name);
    }
  };
  find(calls_.last_error_message, "millpond_last_error_message");
  find(calls_.allocate_async, "millpond_allocate_async");
  find(calls_.deallocate_async, "millpond_deallocate_async");
  find(calls_.bind, "millpond_bound_stream_bind");
  find(calls_.unbind, "millpond_bound_stream_destroy");
  find(calls_.bound_allocate, "millpond_bound_stream_allocate");
  find(calls_.bound_deallocate, "millpond_bound_stream_deallocate");
  find(calls_.pool_stats, "millpond_pool_stats");
  find(calls_.trim, "millpond_trim");
}

std::unique_ptr<Contender> LibraryCopy::start_bound(const Setting& setting) const {
  return std::make_unique<TimedLoops<BoundInCopy>>(setting, calls_);
}

std::unique_ptr<Contender> LibraryCopy::start_raw(const Setting& setting) const {
  return std::make_unique<TimedLoops<RawInCopy>>(setting, calls_);
}

uint64_t LibraryCopy::allocations(Device device) const {
  return stats_of(calls_, to_c(device)).allocations;
}

void LibraryCopy::trim(Device device) const { check(calls_, calls_.trim(to_c(device))); }

}  // namespace millpond::bench
