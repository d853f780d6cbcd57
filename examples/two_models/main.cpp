// Two models take turns on a device that has room for one. Each keeps its weights in host memory
// while it sleeps, grows its KV cache token by token, and replays one graph that it captured at the
// start. They share one table of embeddings, as they could from separate processes.

#include <millpond/millpond.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "step.h"

namespace {

using namespace millpond;
using Words = std::vector<uint32_t>;

constexpr size_t kRowBytes = kWidth * sizeof(uint32_t);
constexpr size_t kLimit = size_t{64} << 20;
constexpr size_t kLongestCache = size_t{64} << 30;

void check(Error error) {
  if (error != Error::Ok) {
    throw std::runtime_error(last_error_message());
  }
}

template <typename T>
T checked(Result<T> result) {
  check(result.error());
  return *std::move(result);
}

Words random_rows(size_t rows, unsigned seed) {
  Words words(rows * kWidth);
  std::ranges::generate(words, std::minstd_rand(seed));
  return words;
}

void upload(void* dst, const Words& words, Device device) {
  check(get_device_allocator(device.type())
            ->copy_host_to_device(dst, words.data(), words.size() * sizeof(uint32_t), 0));
}

/// A worker process would get the descriptors over a socket.
SharedBuffer read_only_view(const SharedBuffer& source) {
  const std::vector<int> descriptors = checked(source.export_descriptors(Access::ReadOnly));
  Result<SharedBuffer> view = SharedBuffer::import_descriptors(descriptors);
  std::ranges::for_each(descriptors, close);
  return checked(std::move(view));
}

class Model {
 public:
  /// Loads the model, and leaves it asleep.
  Model(const std::string& name, const Words& weights, const SharedBuffer& embeddings)
      : device_(embeddings.device()),
        weights_tag_(name + " weights"),
        cache_tag_(name + " cache"),
        embeddings_(read_only_view(embeddings)) {
    {
      const TagScope scope(weights_tag_.c_str());
      weights_ = checked(DeviceMemoryBuffer::create(kWeightRows * kRowBytes, device_.type()));
    }
    {
      const TagScope scope(cache_tag_.c_str());
      cache_ = checked(GrowableBuffer::create(kLongestCache, device_));
      position_ = checked(DeviceMemoryBuffer::create(sizeof(uint32_t), device_.type()));
    }
    upload(weights_.data(), weights, device_);

    // None of these addresses will ever change.
    const Step step{
        static_cast<uint32_t*>(weights_.data()), static_cast<uint32_t*>(embeddings_.data()),
        static_cast<uint32_t*>(cache_.data()), static_cast<uint32_t*>(position_.data())};
    run_step_ = [step] { step.run_on_host(); };
#if WITH_CUDA
    if (!device_.is_cpu()) {
      run_step_ = capture_on_gpu(step);
    }
#endif
    sleep();
  }

  /// Takes the device for one request, and returns the last row of the cache.
  Words generate(size_t tokens) {
    check(wake_tag(device_, weights_tag_.c_str()));
    check(wake_tag(device_, cache_tag_.c_str()));
    upload(position_.data(), {0}, device_);
    for (size_t token = 1; token <= tokens; ++token) {
      check(cache_.resize(std::max(cache_.size(), token * kRowBytes)));
      run_step_();
    }
    Words last(kWidth);
    const char* row = static_cast<char*>(cache_.data()) + (tokens - 1) * kRowBytes;
    check(
        get_device_allocator(device_.type())->copy_device_to_host(last.data(), row, kRowBytes, 0));
    sleep();
    return last;
  }

 private:
  void sleep() {
    check(sleep_tag(device_, weights_tag_.c_str(), Contents::Keep));
    check(sleep_tag(device_, cache_tag_.c_str(), Contents::Drop));
  }

  Device device_;
  std::string weights_tag_;
  std::string cache_tag_;
  SharedBuffer embeddings_;
  DeviceMemoryBuffer weights_;
  GrowableBuffer cache_;
  DeviceMemoryBuffer position_;
  std::function<void()> run_step_;
};

Words expected_row(const Words& weights, const Words& embeddings, size_t tokens) {
  Words cache(tokens * kWidth);
  for (uint32_t position = 0; position < tokens;) {
    Step{weights.data(), embeddings.data(), cache.data(), &position}.run_on_host();
  }
  return {cache.end() - kWidth, cache.end()};
}

void take_turns(Device device) {
  check(set_memory_limit(device, kLimit));
  const Words embeddings = random_rows(kVocabulary, 1);
  const SharedBuffer table = checked(SharedBuffer::create(kVocabulary * kRowBytes, device));
  upload(table.data(), embeddings, device);

  const std::array weights{random_rows(kWeightRows, 2), random_rows(kWeightRows, 3)};
  std::array models{Model("chat", weights[0], table), Model("code", weights[1], table)};
  for (size_t turn = 0; turn < 6; ++turn) {
    const size_t tokens = 50 * (turn + 1);
    if (models[turn % 2].generate(tokens) != expected_row(weights[turn % 2], embeddings, tokens)) {
      throw std::runtime_error("a result is wrong");
    }
  }
  const PoolStats stats = checked(pool_stats(device));
  std::printf("%zu MiB of models took turns in %zu MiB, with the right results, on the %s\n",
              (stats.live_bytes + stats.asleep_bytes) >> 20, stats.peak_reserved_bytes >> 20,
              device.is_cpu() ? "CPU device" : "GPU");
}

}  // namespace

int main() {
  const bool gpu = WITH_CUDA != 0 && device_count(DeviceType::CUDA) > 0;
  try {
    take_turns(gpu ? DeviceType::CUDA : DeviceType::CPU);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "failed: %s\n", error.what());
    return 1;
  }
}
