#pragma once

#include <cstddef>

struct CUstream_st;

namespace millpond::bench {

/// `thrust::sort` of 32-bit keys. It lives in a module, so that the program itself needs no CUDA
/// runtime. Every call waits for its work, and a failure throws.
class Sorter {
 public:
  virtual ~Sorter() = default;

  /// Replaces the keys with 2^`bits` distinct ones, out of order.
  virtual void shuffle(unsigned bits) = 0;
  virtual void sort_by_default() = 0;
  virtual void sort_with_millpond() = 0;
  /// How many keys differ from those of the right answer.
  virtual size_t count_misplaced() = 0;
};

/// Gives a sorter for up to 2^`most_bits` keys, kept until the process ends.
using PrepareSorter = Sorter* (*)(unsigned most_bits, CUstream_st* stream);

}  // namespace millpond::bench
