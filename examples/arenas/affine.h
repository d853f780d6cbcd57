#pragma once

#include <cstddef>

/// The operands of `output[i] = weights[i] * input[i] + 1`, all on one device.
struct Affine {
  const float* weights;
  const float* input;
  float* output;
  size_t count;
};

/// Queues the kernel on the default stream. Returns null, or CUDA's error.
const char* launch_on_gpu(const Affine& affine);
