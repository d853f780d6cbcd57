#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "fake_cuda/driver/calls.h"

namespace fake_cuda {

/// A value that calls with no lock may read, and that orders no threads.
template <typename T>
class Relaxed {
 public:
  [[nodiscard]] T get() const { return value_.load(std::memory_order_relaxed); }
  void set(T value) { value_.store(value, std::memory_order_relaxed); }

 private:
  std::atomic<T> value_{};
};

struct Object {
  size_t slot = 0;
  Relaxed<bool> alive;
};

/// The objects of one type, which derives from Object and names its `Handle` and `kKind`. The
/// handle destroyed last is the next one given, and its object keeps its old fields. Only `find`
/// may be called with no lock.
template <typename T>
class HandleTable {
 public:
  using Handle = typename T::Handle;

  static T& create() {
    auto& spare = immortal<Spare>();
    if (spare.slots.empty()) {
      require(spare.made < kCapacity, CUDA_ERROR_OUT_OF_MEMORY);
      T* fresh = new T;
      fresh->slot = spare.made++;
      objects_[fresh->slot].set(fresh);
      spare.slots.push_back(fresh->slot);
    }
    T& object = *objects_[spare.slots.back()].get();
    spare.slots.pop_back();
    object.alive.set(true);
    return object;
  }

  static void destroy(T& object) {
    object.alive.set(false);
    immortal<Spare>().slots.push_back(object.slot);
  }

  static Handle handle_of(const T& object) {
    return reinterpret_cast<Handle>(kBase + object.slot * kStride);
  }

  /// A real driver may crash on a dead handle, so this is a violation as well as an error.
  static T& find(Handle handle) {
    const auto value = reinterpret_cast<uintptr_t>(handle);
    const size_t slot = (value - kBase) / kStride;
    T* object = slot < kCapacity && value % kStride == 0 ? objects_[slot].get() : nullptr;
    if (object == nullptr || !object->alive.get()) {
      violation("bad handle: %#zx is no live %s", value, T::kKind.data());
      throw Refusal{CUDA_ERROR_INVALID_HANDLE};
    }
    return *object;
  }

 private:
  static constexpr size_t kCapacity = size_t{1} << 18;
  static constexpr size_t kStride = 64;
  // No two kinds have names of one length, so each has its own range of handles.
  static constexpr uintptr_t kBase = uintptr_t{T::kKind.size()} << 32;

  struct Spare {
    std::vector<size_t> slots;
    size_t made = 0;
  };

  static inline std::array<Relaxed<T*>, kCapacity> objects_;
};

}  // namespace fake_cuda
