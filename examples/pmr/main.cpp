// Keeps a batch in a standard container that the device can copy from at link speed, and an index
// of small nodes in CPU memory. Without a GPU, the batch is in CPU memory too.

#include <millpond/adapters/pmr.h>
#include <millpond/millpond.h>

#include <cstdio>
#include <map>
#include <numeric>
#include <vector>

using namespace millpond;

int main() try {
  const bool gpu = device_count(DeviceType::CUDA) > 0;
  const DeviceType type = gpu ? DeviceType::CUDA : DeviceType::CPU;
  std::pmr::memory_resource* const host = gpu ? pinned_resource() : cpu_resource();

  std::pmr::vector<int> tokens(1 << 20, host);
  std::pmr::vector<int> returned(tokens.size(), host);
  std::iota(tokens.begin(), tokens.end(), 0);

  const size_t nbytes = tokens.size() * sizeof(int);
  auto buffer = DeviceMemoryBuffer::create(nbytes, type);
  DeviceAllocator& allocator = *get_device_allocator(type);
  if (!buffer.ok() ||
      allocator.copy_host_to_device(buffer->data(), tokens.data(), nbytes, 0) != Error::Ok ||
      allocator.copy_device_to_host(returned.data(), buffer->data(), nbytes, 0) != Error::Ok) {
    std::fprintf(stderr, "%s\n", last_error_message());
    return 1;
  }

  // A block has at least 256 bytes, so small nodes go through a standard pool.
  std::pmr::unsynchronized_pool_resource nodes(cpu_resource());
  std::pmr::map<int, size_t> counts(&nodes);
  for (const int token : returned) {
    ++counts[token % 100];
  }

  std::printf("%zu tokens of %zu kinds came back from the %s\n", returned.size(), counts.size(),
              gpu ? "GPU" : "CPU");
  return returned == tokens ? 0 : 1;
} catch (const std::bad_alloc& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
