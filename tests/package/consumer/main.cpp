#include <millpond/millpond.h>

int main() {
  const auto buffer = millpond::DeviceMemoryBuffer::create(4096, millpond::DeviceType::CPU);
  const auto stats = millpond::pool_stats(millpond::DeviceType::CPU);
  return buffer.ok() && stats.ok() && stats->live_bytes == 4096 ? 0 : 1;
}
