#include "backends/host_memory.h"

#include <fcntl.h>
#include <millpond/detail/untouched_memory.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "core/descriptor.h"
#include "core/failure.h"

namespace millpond::backends {
namespace {

constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
constexpr int kFixedSize = F_SEAL_SHRINK | F_SEAL_GROW;

/// More than any GPU has.
constexpr size_t kMostUntouched = 512 * kGiB;
constinit std::atomic<size_t> untouched_allowance{0};

size_t system_page() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

Error check(bool succeeded, const char* call, size_t size) {
  if (succeeded) {
    return Error::Ok;
  }
  const int code = errno;
  std::array<char, 64> action{};
  std::snprintf(action.data(), action.size(), "%s of %zu bytes", call, size);
  errno = code;
  return fail_in_system(action.data());
}

Result<Address> map_aligned(size_t size, size_t alignment, int protection) {
  size = round_up(size, system_page());
  const size_t padding = alignment - system_page();
  void* mapping = mmap(nullptr, size + padding, protection, kAnonymous, -1, 0);
  MILLPOND_TRY(check(mapping != MAP_FAILED, "mmap", size));
  const Address raw = to_address(mapping);
  const Address start = round_up(raw, alignment);
  for (const Range spare : {Range{raw, start}, Range{start + size, raw + size + padding}}) {
    if (!spare.empty()) {
      munmap(to_pointer(spare.start), spare.size());
    }
  }
  return start;
}

Error unmap_range(Range range) {
  return check(munmap(to_pointer(range.start), range.size()) == 0, "munmap", range.size());
}

struct sysinfo system_memory() {
  struct sysinfo info {};
  sysinfo(&info);
  return info;
}

}  // namespace

size_t HostPages::total_bytes() const {
  const struct sysinfo info = system_memory();
  return std::max<size_t>(info.totalram * info.mem_unit, untouched_allowance);
}

size_t HostPages::free_bytes() {
  const struct sysinfo info = system_memory();
  size_t bytes = info.freeram * info.mem_unit;
  // This figure also counts the file cache, which the kernel would give up.
  if (FILE* file = std::fopen("/proc/meminfo", "re")) {
    std::array<char, 128> line{};
    while (std::fgets(line.data(), static_cast<int>(line.size()), file) != nullptr) {
      if (size_t kib = 0; std::sscanf(line.data(), "MemAvailable: %zu", &kib) == 1) {
        bytes = kib * kKiB;
        break;
      }
    }
    std::fclose(file);
  }
  return bytes;
}

size_t HostPages::headroom() {
  const struct sysinfo info = system_memory();
  return std::max<size_t>((info.totalram + info.totalswap) * info.mem_unit, untouched_allowance);
}

Result<Address> HostPages::allocate_segment(size_t size) {
  return map_aligned(size, size % kGranule == 0 ? kGranule : system_page(), PROT_READ | PROT_WRITE);
}

Error HostPages::free_segment(Range segment) { return unmap_range(segment); }

Error HostPages::fill(Range range, uint8_t value) {
  std::memset(to_pointer(range.start), value, range.size());
  return Error::Ok;
}

Error HostPages::read(Range range, uint8_t* destination) {
  std::memcpy(destination, to_pointer(range.start), range.size());
  return Error::Ok;
}

Result<Address> HostVirtualPages::reserve(size_t size) {
  return map_aligned(size, kGranule, PROT_NONE);
}

Error HostVirtualPages::unreserve(Range range) { return unmap_range(range); }

Error HostVirtualPages::grant_access(Range range, bool writable) {
  const int protection = writable ? PROT_READ | PROT_WRITE : PROT_READ;
  return check(mprotect(to_pointer(range.start), range.size(), protection) == 0, "mprotect",
               range.size());
}

Error HostVirtualPages::map_shared(Range range, int& descriptor) {
  const auto size = static_cast<off_t>(range.size());
  Descriptor fresh;
  if (descriptor < 0) {
    if (range.size() > HostPages().headroom()) {
      return fail(Error::MemoryAllocationFailed, "the host has less than %zu bytes", range.size());
    }
    fresh = Descriptor(memfd_create("millpond-shared", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    // The mode keeps another user from turning a read-only descriptor into a writable one.
    MILLPOND_TRY(check(fresh.is_open() && ftruncate(fresh.get(), size) == 0 &&
                           fchmod(fresh.get(), S_IRUSR | S_IRGRP | S_IROTH) == 0 &&
                           fcntl(fresh.get(), F_ADD_SEALS, kFixedSize | F_SEAL_SEAL) == 0,
                       "sharing", range.size()));
  }
  const int file = fresh.is_open() ? fresh.get() : descriptor;
  // Touching a mapping past the end of its file would kill the process.
  struct stat status {};
  if (const int seals = fcntl(file, F_GET_SEALS); seals < 0 || (seals & kFixedSize) != kFixedSize ||
                                                  fstat(file, &status) != 0 ||
                                                  status.st_size != size) {
    return fail(Error::InvalidArgument, "the descriptor is not a shared buffer of %zu bytes",
                range.size());
  }
  void* start = to_pointer(range.start);
  MILLPOND_TRY(check(mmap(start, range.size(), PROT_NONE, MAP_SHARED | MAP_FIXED, file, 0) == start,
                     "mmap", range.size()));
  fresh.release();
  descriptor = file;
  return Error::Ok;
}

Error HostVirtualPages::unmap(Range range) {
  void* start = to_pointer(range.start);
  return check(mmap(start, range.size(), PROT_NONE, kAnonymous | MAP_FIXED, -1, 0) == start, "mmap",
               range.size());
}

void HostVirtualPages::discard(Range range) {
  const Range pages{round_up(range.start, system_page()), round_down(range.end, system_page())};
  if (!pages.empty()) {
    madvise(to_pointer(pages.start), pages.size(), MADV_DONTNEED);
  }
}

}  // namespace millpond::backends

void millpond::detail::allow_untouched_memory(size_t bytes) noexcept {
  // Growth is rounded up to pages.
  backends::untouched_allowance = std::min(bytes, backends::kMostUntouched) + kGiB;
}
