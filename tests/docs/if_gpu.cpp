// Runs its arguments as a command if there is a GPU, and otherwise exits as a skipped test.

#include <millpond/device_info.h>
#include <unistd.h>

#include <cstdio>

int main(int /*argc*/, char** argv) {
  if (millpond::device_count(millpond::DeviceType::CUDA) == 0) {
    std::printf("no GPU: %s\n", millpond::last_error_message());
    return SKIP_STATUS;
  }
  execv(argv[1], argv + 1);
  std::perror(argv[1]);
  return 1;
}
