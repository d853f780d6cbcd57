#pragma once

// Millpond under ExecuTorch 1.5 or later. Failures are ExecuTorch's errors, and their cause goes to
// its log.

#include <executorch/runtime/core/device_allocator.h>
#include <executorch/runtime/core/hierarchical_allocator.h>
#include <executorch/runtime/executor/method_meta.h>
#include <executorch/runtime/platform/runtime.h>
#include <millpond/device_allocator_registry.h>
#include <millpond/device_memory_buffer.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>
#include <new>
#include <optional>
#include <string>
#include <vector>

namespace executorch::extension::cuda {
// Weak, because only ExecuTorch's CUDA builds have it. A program that chooses a stream links it.
[[gnu::weak, gnu::visibility("default")]] std::optional<CUstream_st*> getCallerStream();
}  // namespace executorch::extension::cuda

namespace millpond {

namespace detail::et {

using ::executorch::ET_RUNTIME_NAMESPACE::MethodMeta;
using ::executorch::runtime::Error;
using ::executorch::runtime::HierarchicalAllocator;
using ::executorch::runtime::Result;
using ::executorch::runtime::Span;
using ::executorch::runtime::etensor::Device;
using ::executorch::runtime::etensor::DeviceIndex;
using ::executorch::runtime::etensor::DeviceType;

[[gnu::cold]] inline Error fail(Error error, [[maybe_unused]] const char* cause) {
  // A debug build of ExecuTorch aborts if it logs before this.
  ::executorch::runtime::runtime_init();
  ET_LOG(Error, "Millpond: %s", cause);
  return error;
}

// Both libraries give the same numbers to errors, and to device types.
[[gnu::cold, gnu::noinline]] inline Error fail(millpond::Error error) {
  return fail(static_cast<Error>(error), last_error_message());
}

inline Error convert(millpond::Error error) {
  return error == millpond::Error::Ok ? Error::Ok : fail(error);
}

template <typename Body>
auto catch_host_exhaustion(Body body) -> decltype(body()) {
#if defined(__cpp_exceptions)
  try {
    return body();
  } catch (const std::bad_alloc&) {
    return fail(Error::MemoryAllocationFailed, "the host is out of memory");
  }
#else
  return body();
#endif
}

}  // namespace detail::et

/// A Millpond allocator as one of ExecuTorch's. Ownership, blocking, stream order and capture are
/// those of the `DeviceAllocator` calls of the same names, except that copies follow the stream of
/// the calling thread's `CallerStreamGuard`, if it has one. Thread-safe.
class ExecuTorchAllocator final : public ::executorch::runtime::DeviceAllocator {
 public:
  /// Borrows `source`, which must outlive this object.
  explicit ExecuTorchAllocator(millpond::DeviceAllocator& source) : source_(source) {}

  detail::et::Result<void*> allocate(size_t nbytes, detail::et::DeviceIndex index,
                                     size_t alignment = kDefaultAlignment) override {
    const Result<void*> block = source_.allocate(nbytes, index, alignment);
    if (!block.ok()) [[unlikely]] {
      return detail::et::fail(block.error());
    }
    return *block;
  }

  void deallocate(void* ptr, detail::et::DeviceIndex index) override {
    source_.deallocate(ptr, index);
  }

  /// With a caller's stream, this is `copy_host_to_device_async` on it.
  detail::et::Error copy_host_to_device(void* dst, const void* src, size_t nbytes,
                                        detail::et::DeviceIndex index) override {
    CUstream_st* const stream = caller_stream();
    return detail::et::convert(
        stream == nullptr ? source_.copy_host_to_device(dst, src, nbytes, index)
                          : source_.copy_host_to_device_async(dst, src, nbytes, index, stream));
  }

  /// Blocks until the data has arrived, with or without a caller's stream.
  detail::et::Error copy_device_to_host(void* dst, const void* src, size_t nbytes,
                                        detail::et::DeviceIndex index) override {
    CUstream_st* const stream = caller_stream();
    if (stream == nullptr) {
      return detail::et::convert(source_.copy_device_to_host(dst, src, nbytes, index));
    }
    const Error queued = source_.copy_device_to_host_async(dst, src, nbytes, index, stream);
    return queued == Error::Ok ? synchronize(index) : detail::et::fail(queued);
  }

#if defined(__clang__)
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Winconsistent-missing-override"
#endif
  /// Blocks until the caller's stream, if there is one, is idle. Not legal during its capture.
  // NOLINTNEXTLINE(modernize-use-override): it overrides from ExecuTorch 1.6 on.
  detail::et::Error synchronize(detail::et::DeviceIndex index) {
    CUstream_st* const stream = caller_stream();
    // The base class's way to keep a block safe is to wait for the stream.
    return stream == nullptr
               ? detail::et::Error::Ok
               : detail::et::convert(source_.DeviceAllocator::declare_use(nullptr, index, stream));
  }
#if defined(__clang__)
#pragma clang diagnostic pop
#endif

  [[nodiscard]] detail::et::DeviceType device_type() const override {
    return static_cast<detail::et::DeviceType>(source_.device_type());
  }

 private:
  // Null also for the null stream, which is the one that blocking copies follow.
  static CUstream_st* caller_stream() {
    const auto chosen = &::executorch::extension::cuda::getCallerStream;
    return chosen != nullptr ? chosen().value_or(nullptr) : nullptr;
  }

  millpond::DeviceAllocator& source_;
};

/// Gives ExecuTorch's registry an `ExecuTorchAllocator`, never destroyed, over the CUDA allocator
/// that is now in force in Millpond. Calling it again succeeds and changes nothing.
/// `RegistrationAlreadyRegistered` if another allocator has the place, as that of ExecuTorch's CUDA
/// backend does once it is loaded, and `NotFound` if there is no device.
///
/// Calls may race with each other, but with no other use of that registry, which has no lock.
/// Touches no stream and is legal during capture.
MILLPOND_API inline detail::et::Error register_executorch_allocator() {
  namespace et = detail::et;
  static std::mutex mutex;
  static ExecuTorchAllocator* ours = nullptr;
  const std::lock_guard guard(mutex);
  if (const auto* present = ::executorch::runtime::get_device_allocator(et::DeviceType::CUDA)) {
    return present == ours ? et::Error::Ok
                           : et::fail(et::Error::RegistrationAlreadyRegistered,
                                      "ExecuTorch has another CUDA allocator, and keeps its first");
  }
  DeviceAllocator* const source = get_device_allocator(DeviceType::CUDA);
  if (source == nullptr) {
    return et::fail(Error::NotFound);
  }
  alignas(ExecuTorchAllocator) static std::array<std::byte, sizeof(ExecuTorchAllocator)> storage;
  ours = new (storage.data()) ExecuTorchAllocator(*source);
  ::executorch::runtime::register_device_allocator(ours);
  return et::Error::Ok;
}

/// Owns the planned arenas of one method, or of several that never run at once. Each arena comes
/// from Millpond's allocator for the device that the program names, and starts as zeros. It needs
/// no registration, and must outlive every execution of its methods.
///
/// Methods given together share each arena that has the same memory id and device, at the largest
/// size that any of them needs, so each overwrites what another keeps there. As in `Module`, CPU
/// arenas past id 2 stay each method's own.
///
/// Move-only. Creation is all or nothing, borrows its arguments, blocks, and is not legal during
/// capture. Destruction is `DeviceAllocator::deallocate`.
class ExecuTorchMemory final {
 public:
  /// Makes the arenas of these methods of an `executorch::extension::Module`, and loads the methods
  /// onto them. `AlreadyLoaded` if one is loaded, and so has other memory, or is named twice.
  /// `alignment` is that of each arena's start.
  template <typename Module>
  [[nodiscard]] static detail::et::Result<ExecuTorchMemory> load(
      Module& module, const std::vector<std::string>& methods = {"forward"},
      size_t alignment = DeviceAllocator::kDefaultAlignment) {
    namespace et = detail::et;
    size_t loaded = 0;
    auto result = et::catch_host_exhaustion([&]() -> et::Result<ExecuTorchMemory> {
      std::vector<et::MethodMeta> metas;
      for (const std::string& name : methods) {
        if (module.is_method_loaded(name) || std::ranges::count(methods, name) > 1) {
          return et::fail(et::Error::AlreadyLoaded,
                          ("method " + name + " is loaded already, or named twice").c_str());
        }
        const et::Result<et::MethodMeta> meta = module.method_meta(name);
        ET_CHECK_OK_OR_RETURN_ERROR(meta.error());
        metas.push_back(*meta);
      }
      et::Result<ExecuTorchMemory> memory = create(metas, alignment);
      for (; memory.ok() && loaded < methods.size(); ++loaded) {
        ET_CHECK_OK_OR_RETURN_ERROR(module.load_method(methods[loaded], memory->allocator(loaded)));
      }
      return memory;
    });
    while (!result.ok() && loaded > 0) {
      module.unload_method(methods[--loaded]);
    }
    return result;
  }

  /// Makes the arenas alone, for callers that load the methods themselves.
  [[nodiscard]] static detail::et::Result<ExecuTorchMemory> create(
      Span<const detail::et::MethodMeta> methods,
      size_t alignment = DeviceAllocator::kDefaultAlignment) {
    return detail::et::catch_host_exhaustion([&]() -> detail::et::Result<ExecuTorchMemory> {
      ExecuTorchMemory memory;
      for (const detail::et::MethodMeta& method : methods) {
        ET_CHECK_OK_OR_RETURN_ERROR(memory.add_method(method));
      }
      for (Arena& arena : memory.arenas_) {
        ET_CHECK_OK_OR_RETURN_ERROR(detail::et::convert(allocate_zeroed(arena, alignment)));
      }
      memory.lay_out();
      return memory;
    });
  }

  ExecuTorchMemory() = default;
  ExecuTorchMemory(ExecuTorchMemory&&) noexcept = default;
  ExecuTorchMemory& operator=(ExecuTorchMemory&&) noexcept = default;

  /// What a `MemoryManager` or `Module::load_method` takes for the method at this position, or null
  /// if there is none. It belongs to this object and survives a move of it. Never blocks.
  [[nodiscard]] detail::et::HierarchicalAllocator* allocator(size_t method = 0) {
    return method < methods_.size() ? &*methods_[method].allocator : nullptr;
  }

 private:
  // Memory ids count from 1, and positions in a method's list from 0.
  static constexpr size_t kSharedCpuArenas = 2;

  struct Arena {
    size_t position = 0;
    Device device;
    size_t size = 0;
    DeviceMemoryBuffer buffer;
  };

  struct Method {
    std::vector<size_t> arenas;
    std::vector<detail::et::Device> devices;
    std::vector<detail::et::Span<uint8_t>> spans;
    std::optional<detail::et::HierarchicalAllocator> allocator;
  };

  detail::et::Error add_method(const detail::et::MethodMeta& meta) {
    Method& method = methods_.emplace_back();
    for (size_t position = 0; position < meta.num_memory_planned_buffers(); ++position) {
      const detail::et::Result<int64_t> size = meta.memory_planned_buffer_size(position);
      const auto device = meta.memory_planned_buffer_device(position);
      ET_CHECK_OK_OR_RETURN_ERROR(size.error());
      ET_CHECK_OK_OR_RETURN_ERROR(device.error());
      const size_t arena =
          find_or_add_arena(position, {static_cast<DeviceType>(device->type()), device->index()});
      arenas_[arena].size = std::max(arenas_[arena].size, static_cast<size_t>(*size));
      method.arenas.push_back(arena);
      method.devices.push_back(*device);
    }
    return detail::et::Error::Ok;
  }

  size_t find_or_add_arena(size_t position, Device device) {
    const bool shared = !device.is_cpu() || position < kSharedCpuArenas;
    for (size_t arena = 0; shared && arena < arenas_.size(); ++arena) {
      if (arenas_[arena].position == position && arenas_[arena].device == device) {
        return arena;
      }
    }
    arenas_.push_back({position, device, 0, {}});
    return arenas_.size() - 1;
  }

  // Programs do not initialise state such as a KV cache, and count on `Module`'s zeroed memory.
  static Error allocate_zeroed(Arena& arena, size_t alignment) {
    Result<DeviceMemoryBuffer> buffer = DeviceMemoryBuffer::create(arena.size, arena.device.type(),
                                                                   arena.device.index(), alignment);
    if (!buffer.ok() || arena.size == 0) {
      return buffer.error();
    }
    arena.buffer = std::move(*buffer);
    uint8_t* const start = arena.buffer.as_span().data();
    if (arena.device.is_cpu()) {
      std::memset(start, 0, arena.size);
      return Error::Ok;
    }
    // Only the first zeros cross the link; the device doubles them.
    DeviceAllocator& source = *get_device_allocator(arena.device.type());
    const DeviceIndex index = arena.buffer.device().index();
    const std::vector<uint8_t> zeros(std::min(arena.size, size_t{128} << 10));
    Error error = source.copy_host_to_device(start, zeros.data(), zeros.size(), index);
    for (size_t done = zeros.size(); error == Error::Ok && done < arena.size; done *= 2) {
      error = source.copy_device_to_device(start + done, start, std::min(done, arena.size - done),
                                           index);
    }
    return error;
  }

  void lay_out() {
    for (Method& method : methods_) {
      for (const size_t arena : method.arenas) {
        const Span<uint8_t> bytes = arenas_[arena].buffer.as_span();
        method.spans.emplace_back(bytes.data(), bytes.size());
      }
      method.allocator.emplace(
          detail::et::Span<detail::et::Span<uint8_t>>(method.spans.data(), method.spans.size()),
          detail::et::Span<const detail::et::Device>(method.devices.data(), method.devices.size()));
    }
  }

  std::vector<Arena> arenas_;
  std::vector<Method> methods_;
};

}  // namespace millpond
