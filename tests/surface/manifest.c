// A shared buffer's first descriptor is the sample in both directions, so that processes with
// different versions of Millpond can share. The sample is of 1000 read-only bytes on the CPU.

#define _GNU_SOURCE

#include <millpond/c_api.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { kSize = 56, kIdentityAt = 40 };

static int fail(const char* what) {
  fprintf(stderr, "%s. %s\n", what, millpond_last_error_message());
  return 1;
}

int main(void) {
  const millpond_device_t cpu = {MILLPOND_DEVICE_CPU, 0};
  millpond_shared_buffer_t* exported = NULL;
  int descriptors[2];
  size_t count = 0;
  struct stat memory;
  if (millpond_shared_buffer_create(&exported, 1000, cpu) != MILLPOND_OK ||
      millpond_shared_buffer_export_descriptors(exported, descriptors, 2, &count,
                                                MILLPOND_ACCESS_READ_ONLY) != MILLPOND_OK ||
      fstat(descriptors[1], &memory) != 0) {
    return fail("Cannot export a buffer");
  }

  char sample[kSize];
  FILE* file = fopen(SAMPLE, "rb");
  if (file == NULL || fread(sample, 1, kSize, file) != kSize || fclose(file) != 0) {
    return fail("Cannot read " SAMPLE);
  }
  const uint64_t identity[2] = {memory.st_dev, memory.st_ino};
  memcpy(sample + kIdentityAt, identity, sizeof identity);

  char written[kSize + 1];
  if (pread(descriptors[0], written, sizeof written, 0) != kSize ||
      memcmp(written, sample, kSize) != 0) {
    return fail("An export differs from the sample");
  }

  millpond_shared_buffer_t* imported = NULL;
  descriptors[0] = memfd_create("sample", 0);
  if (write(descriptors[0], sample, kSize) != kSize ||
      millpond_shared_buffer_import_descriptors(&imported, descriptors, 2,
                                                MILLPOND_ACCESS_READ_WRITE) != MILLPOND_OK ||
      millpond_shared_buffer_size(imported) != 1000 ||
      millpond_shared_buffer_access(imported) != MILLPOND_ACCESS_READ_ONLY) {
    return fail("The sample is not imported as it should be");
  }
  millpond_shared_buffer_destroy(imported);
  millpond_shared_buffer_destroy(exported);
}
