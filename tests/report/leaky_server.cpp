// A server with a bounded cache. With an argument it loses a block in each request, until the pool
// refuses one. sources_test.py finds the lines by their comments.

#include <millpond/millpond.h>

#include <deque>
#include <random>
#include <vector>

namespace {

using millpond::DeviceMemoryBuffer;

constexpr millpond::Device kCpu(millpond::DeviceType::CPU, 0);
constexpr size_t kKiB = 1024;

millpond::Result<DeviceMemoryBuffer> make_buffer(size_t size) {
  return DeviceMemoryBuffer::create(size, kCpu.type());  // helper
}

bool serve(size_t tokens, std::deque<DeviceMemoryBuffer>& cache, bool leaks) {
  for (int layer = 0; layer < 4; ++layer) {
    if (!make_buffer(tokens * 16 * kKiB).ok()) {
      return false;
    }
  }
  if (cache.size() == 8) {
    cache.pop_front();
  }
  if (auto entry = make_buffer(tokens * kKiB); entry.ok()) {
    cache.push_back(std::move(*entry));
  }
  millpond::DeviceAllocator& cpu = *millpond::get_device_allocator(kCpu.type());
  const millpond::Result<void*> scratch = cpu.allocate(512 * kKiB, 0);  // scratch
  if (scratch.ok() && !leaks) {
    cpu.deallocate(*scratch, 0);
  }
  return scratch.ok();
}

}  // namespace

int main(int argc, char** /*argv*/) {
  if (millpond::set_memory_limit(kCpu, 64 * kKiB * kKiB) != millpond::Error::Ok) {
    return 1;
  }
  std::vector<millpond::Result<DeviceMemoryBuffer>> weights;
  while (weights.size() < 16) {
    weights.push_back(make_buffer(kKiB * kKiB));
  }
  std::mt19937 random(1);
  std::deque<DeviceMemoryBuffer> cache;
  for (int request = 0; request < 200 && serve(1 + random() % 64, cache, argc > 1);) {
    ++request;
  }
  return 0;
}
