#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <utility>

#include "core/sizes.h"
#include "millpond_contenders.h"
#include "suites/host_memory.h"
#include "suites/race.h"
#include "suites/suite.h"

namespace millpond::bench {
namespace {

constexpr size_t kFileBytes = 4 * kGiB;
constexpr size_t kPiece = 4 * kMiB;

void require(bool done, const std::string& what) {
  if (!done) {
    throw std::system_error(errno, std::generic_category(), "cannot " + what);
  }
}

/// Belongs to the process that runs the suite, so that it goes even if the cell crashes.
class TemporaryFolder {
 public:
  TemporaryFolder() { require(mkdtemp(path_.data()) != nullptr, "make " + path_); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "millpond_bench.XXXXXX";
};

/// Writing leaves the file in the page cache.
void write_file(const std::string& path) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600);
  require(file >= 0 && ftruncate(file, kFileBytes) == 0, "create " + path);
  for_each_piece(kFileBytes, kPiece, [&](size_t offset) {
    thread_local std::vector<std::byte> piece(kPiece);
    write_pattern(piece, offset);
    for (size_t done = 0; done < kPiece;) {
      const ssize_t count =
          pwrite(file, &piece[done], kPiece - done, static_cast<off_t>(offset + done));
      require(count > 0, "write " + path);
      done += static_cast<size_t>(count);
    }
  });
  close(file);
}

void check_upload(const CudaRuntimeCalls& cuda, const std::byte* device) {
  constexpr size_t kWindow = 64 * kMiB;
  const std::span window(static_cast<std::byte*>(cuda.allocate_host(kWindow)), kWindow);
  for (size_t start = 0; start < kFileBytes; start += kWindow) {
    cuda.copy(window.data(), device + start, kWindow, Direction::ToHost);
    for_each_piece(kWindow, kPiece, [&](size_t offset) {
      check_pattern(window.subspan(offset, kPiece), start + offset);
    });
  }
  cuda.free_host(window.data());
}

Figures measure_file(const Cell& cell, const Options& options) {
  const std::string path = cell.workload + "/weights";
  write_file(path);
  const Track track(options.device);
  const CudaRuntimeCalls& cuda = track.cuda();
  std::byte* device = track.allocate(kFileBytes);

  void* mapping = nullptr;
  const auto by_mapping = [&] {
    const int file = open(path.c_str(), O_RDONLY);
    mapping = mmap(nullptr, kFileBytes, PROT_READ, MAP_PRIVATE, file, 0);
    require(mapping != MAP_FAILED, "map " + path);
    close(file);
    cuda.copy(device, mapping, kFileBytes, Direction::ToDevice);
    cuda.wait();
  };
  const auto by_millpond = [&] {
    check(track.millpond().copy_file_to_device(device, path.c_str(), 0, kFileBytes, track.index()));
  };
  // The first run of each runner is checked, and starts from zeroed device memory.
  size_t unchecked = 2;
  const auto reset = [&] {
    if (mapping != nullptr) {
      munmap(std::exchange(mapping, nullptr), kFileBytes);
    }
    if (unchecked > 0) {
      --unchecked;
      check_upload(cuda, device);
      cuda.clear(device, kFileBytes);
    }
  };
  cuda.clear(device, kFileBytes);
  Figures figures;
  race({{"mmap", by_mapping, reset}, {"millpond", by_millpond, reset}}, 3, figures);
  return figures;
}

void run_file(const Options& options, Report& report) {
  const std::string subject = "4 GiB file in the page cache";
  const TemporaryFolder folder;
  const RaceResults results(kFileSuite.name, "A " + subject, {folder.path(), subject}, options,
                            report);
  results.print(
      "Each cell: median GB/s; CPU seconds per GiB. Unmapping is not timed.",
      {{"", "mmap + cudaMemcpy", "Millpond"},
       {"to the device", results.rate("mmap", kFileBytes), results.rate("millpond", kFileBytes)}});
  report.targets.push_back({subject + ": speed over mmap + cudaMemcpy", Goal::AtLeast, 4,
                            results.speed_over("millpond", "mmap")});
}

}  // namespace

const Suite kFileSuite = {"file", run_file, measure_file};

}  // namespace millpond::bench
