#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <new>

namespace millpond::pool {

/// A large array of zero bytes that costs memory only where it is touched.
template <typename T, size_t kCount>
class ZeroedArray {
 public:
  /// Throws std::bad_alloc.
  ZeroedArray() {
    void* memory = mmap(nullptr, kCount * sizeof(T), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
      throw std::bad_alloc();
    }
    items_ = static_cast<T*>(memory);
  }
  ~ZeroedArray() { munmap(items_, kCount * sizeof(T)); }
  ZeroedArray(const ZeroedArray&) = delete;
  ZeroedArray& operator=(const ZeroedArray&) = delete;

  T& operator[](size_t index) const { return items_[index]; }

 private:
  T* items_;
};

}  // namespace millpond::pool
