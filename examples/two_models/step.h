#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#ifdef __CUDACC__
#define ON_BOTH __host__ __device__
#else
#define ON_BOTH
#endif

/// The words in a row of the weights, the embeddings and the cache.
constexpr size_t kWidth = 16384;
constexpr size_t kWeightRows = 512;
constexpr size_t kVocabulary = 32;

/// One step of a toy decoder, which adds a row to the cache. The position is in device memory too,
/// so that one graph serves every step.
struct Step {
  const uint32_t* weights;
  const uint32_t* embeddings;
  uint32_t* cache;
  uint32_t* position;

  ON_BOTH void compute(size_t column) const {
    const size_t row = *position;
    const uint32_t history =
        row == 0 ? 0 : cache[(row - 1) * kWidth + column] + 3 * cache[row / 2 * kWidth + column];
    cache[row * kWidth + column] = weights[row * 7 % kWeightRows * kWidth + column] *
                                       embeddings[row % kVocabulary * kWidth + column] +
                                   history;
  }

  void run_on_host() const {
    for (size_t column = 0; column < kWidth; ++column) {
      compute(column);
    }
    ++*position;
  }
};

/// Captures the step as a CUDA graph. Each call of the result queues it on the default stream.
std::function<void()> capture_on_gpu(const Step& step);
