#include "runtime/share_manifest.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "core/failure.h"

namespace millpond::runtime {
namespace {

constexpr int kSeals = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE;

Error refuse(const char* why) {
  return fail(Error::InvalidArgument, "cannot import these descriptors: %s", why);
}

}  // namespace

Result<Descriptor> write_manifest(ShareManifest manifest, int memory) {
  struct stat status {};
  Descriptor file(memfd_create("millpond-manifest", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file.is_open() || fstat(memory, &status) != 0) {
    return fail_in_system("describing a shared buffer");
  }
  manifest.file_system = status.st_dev;
  manifest.inode = status.st_ino;
  if (write(file.get(), &manifest, sizeof manifest) != sizeof manifest ||
      fcntl(file.get(), F_ADD_SEALS, kSeals) != 0) {
    return fail_in_system("describing a shared buffer");
  }
  return file;
}

Result<ShareManifest> read_manifest(int file, int memory) {
  struct stat status {};
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode)) {
    return refuse("the first is not an open file that describes a Millpond buffer");
  }
  ShareManifest manifest{.magic = {}};
  const ssize_t length = pread(file, &manifest, sizeof manifest, 0);
  if (manifest.magic != ShareManifest().magic) {
    return refuse("the first does not describe a Millpond buffer");
  }
  if (manifest.version != ShareManifest().version) {
    return refuse("they come from a later version of Millpond");
  }
  if (length != sizeof manifest || status.st_size != length) {
    return refuse("the description of the buffer is cut short or damaged");
  }
  if (fstat(memory, &status) != 0 || status.st_dev != manifest.file_system ||
      status.st_ino != manifest.inode) {
    return refuse("the second is not the memory that the first describes");
  }
  if (manifest.device_type == static_cast<uint16_t>(DeviceType::CPU) && manifest.read_only == 0 &&
      (fcntl(memory, F_GETFL) & O_ACCMODE) != O_RDWR) {
    return refuse("the second is read-only, and the first is from another export");
  }
  return manifest;
}

}  // namespace millpond::runtime
