// The whole path for a real model: plans its buffers, allocates the arena, and then walks through
// time, writing each buffer when its life starts and checking it when its life ends.
// Usage: example_planned_model plans/resnet50.csv

#include <millpond/millpond.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <random>
#include <stdexcept>
#include <tuple>
#include <vector>

namespace {

using millpond::DeviceType;

void check(millpond::Error error) {
  if (error != millpond::Error::Ok) {
    throw std::runtime_error(millpond::last_error_message());
  }
}

// A runtime would take these from its graph. The millpond command reads files in many more forms.
std::vector<millpond::PlanBuffer> read_buffers(const char* path) {
  std::ifstream file(path);
  std::vector<millpond::PlanBuffer> buffers;
  std::string header;
  std::getline(file, header);
  millpond::PlanBuffer buffer;
  for (char comma = 0; std::getline(file >> std::ws, buffer.name, ',') &&
                       file >> buffer.lower >> comma >> buffer.upper >> comma >> buffer.size;) {
    buffers.push_back(buffer);
  }
  if (!header.starts_with("id,lower,upper,size") || !file.eof()) {
    throw std::runtime_error(std::string(path) + " is not a file of id,lower,upper,size rows");
  }
  return buffers;
}

std::vector<uint8_t> contents_of(size_t buffer, size_t size) {
  std::minstd_rand random(static_cast<uint32_t>(buffer + 1));
  std::vector<uint8_t> bytes(size);
  std::generate(bytes.begin(), bytes.end(), [&] { return static_cast<uint8_t>(random() >> 8); });
  return bytes;
}

void run_in_lifetime_order(const std::vector<millpond::PlanBuffer>& buffers,
                           const millpond::PlannedMemory& memory, DeviceType type) {
  // Lifetimes are half-open, so at one time the ends come before the starts.
  std::vector<std::tuple<int64_t, bool, size_t>> events;
  for (size_t buffer = 0; buffer < buffers.size(); ++buffer) {
    if (buffers[buffer].lower < buffers[buffer].upper) {
      events.emplace_back(buffers[buffer].lower, true, buffer);
      events.emplace_back(buffers[buffer].upper, false, buffer);
    }
  }
  std::sort(events.begin(), events.end());

  millpond::DeviceAllocator& allocator = *millpond::get_device_allocator(type);
  for (const auto& [time, starts, buffer] : events) {
    const auto address = memory.address(buffer);
    check(address.error());
    const std::vector<uint8_t> expected = contents_of(buffer, buffers[buffer].size);
    if (starts) {
      check(allocator.copy_host_to_device(*address, expected.data(), expected.size(), 0));
      continue;
    }
    std::vector<uint8_t> found(expected.size());
    check(allocator.copy_device_to_host(found.data(), *address, found.size(), 0));
    if (found != expected) {
      throw std::runtime_error("buffer " + buffers[buffer].name + " was overwritten");
    }
  }
}

void run(const char* path) {
  const bool gpu = millpond::device_count(DeviceType::CUDA) > 0;
  const DeviceType type = gpu ? DeviceType::CUDA : DeviceType::CPU;
  const millpond::PlanProblem problem{read_buffers(path), {{.device = type}}};
  const auto plan = millpond::plan_memory(problem);
  check(plan.error());
  const auto memory = millpond::PlannedMemory::create(*plan);
  check(memory.error());
  run_in_lifetime_order(problem.buffers, *memory, type);
  std::printf("%zu buffers kept their bytes in an arena of %zu, %s, on the %s\n",
              problem.buffers.size(), plan->arenas[0].size,
              plan->optimal ? "proved smallest" : "the smallest found", gpu ? "GPU" : "CPU device");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fprintf(stderr, "usage: %s PROBLEM.csv\n", argv[0]);
    return 2;
  }
  try {
    run(argv[1]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "failed: %s\n", error.what());
    return 1;
  }
}
