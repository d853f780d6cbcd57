#pragma once

// Resources for `std::pmr`, on the built-in pools whatever is registered. Needs C++17 or later,
// and exceptions.
//
// Both are thread-safe, belong to the library and are never destroyed, so static containers may use
// them. A failed allocation throws a `std::bad_alloc` that names the cause, and a failed free goes
// to the log handler.

#include <millpond/detail/adapter_calls.h>
#include <millpond/detail/bad_alloc.h>

#include <cstddef>
#include <memory_resource>

namespace millpond {
namespace detail {

template <bool kPinned>
class HostResource final : public std::pmr::memory_resource {
 public:
  static HostResource* instance() noexcept {
    static union Holder {
      Holder() : resource() {}
      ~Holder() {}  // NOLINT(modernize-use-equals-default): static objects may still free to it.
      HostResource resource;
    } holder;
    return &holder.resource;
  }

 private:
  // A resource never returns null, which is what the pool gives for zero bytes.
  void* do_allocate(size_t nbytes, size_t alignment) override {
    const size_t size = nbytes != 0 ? nbytes : 1;
    return block_or_throw(kPinned ? allocate_pinned(size, alignment, WithoutGpu::Fail)
                                  : allocate_cpu(size, alignment));
  }

  void do_deallocate(void* ptr, size_t /*nbytes*/, size_t /*alignment*/) override {
    (void)(kPinned ? deallocate_pinned(ptr) : deallocate_cpu(ptr));
  }

  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override {
    return this == &other;
  }
};

}  // namespace detail

/// Memory of the CPU device, under its limit. It knows nothing of streams, never waits for a GPU,
/// and is legal during capture.
inline std::pmr::memory_resource* cpu_resource() noexcept {
  return detail::HostResource<false>::instance();
}

/// Pinned memory, with the blocking and capture rules of `DeviceAllocator::allocate_host` and
/// `deallocate_host`: copies in flight may go on using a freed block. Allocating needs a GPU.
inline std::pmr::memory_resource* pinned_resource() noexcept {
  return detail::HostResource<true>::instance();
}

}  // namespace millpond
