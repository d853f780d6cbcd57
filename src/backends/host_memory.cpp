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

#include "core/address_limit.h"
#include "core/descriptor.h"
#include "core/failure.h"
#include "core/quiet_writes.h"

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
  // The kernel's own figure also counts the file cache, which it would give up.
  return std::min(
      addresses_left(),
      kernel_bytes("/proc/meminfo", "MemAvailable:").value_or(info.freeram * info.mem_unit));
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

// Memory that will not be touched need not be mapped, so no limit on addresses changes a replay.
bool HostVirtualPages::stays_unmapped(Range range) const {
  return untouched_allowance != 0 && sparse_.contains(range);
}

Result<Address> HostVirtualPages::reserve(size_t size) {
  if (const auto start = untouched_allowance != 0 ? sparse_.take(size) : std::nullopt) {
    return *start;
  }
  return map_aligned(size, kGranule, PROT_NONE);
}

std::optional<Address> HostVirtualPages::reserve_sparse(size_t size) { return sparse_.take(size); }

Error HostVirtualPages::unreserve(Range range) {
  return sparse_.contains(range) ? Error::Ok : unmap_range(range);
}

Error HostVirtualPages::map(Range range, backend::PageHandle /*page*/) {
  return check(!sparse_.contains(range) || stays_unmapped(range) || SparseAddresses::occupy(range),
               "mmap", range.size());
}

Error HostVirtualPages::grant_access(Range range, bool writable) {
  const int protection = writable ? PROT_READ | PROT_WRITE : PROT_READ;
  return check(
      stays_unmapped(range) || mprotect(to_pointer(range.start), range.size(), protection) == 0,
      "mprotect", range.size());
}

Error HostVirtualPages::map_shared(Range range, int& descriptor) {
  const auto size = static_cast<off_t>(range.size());
  Descriptor fresh;
  if (descriptor < 0) {
    if (range.size() > HostPages().headroom()) {
      return fail(Error::MemoryAllocationFailed, "the host has less than %zu bytes", range.size());
    }
    const QuietWrites quiet;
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
  if (sparse_.contains(range)) {
    return unmap_range(range);
  }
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
