#include "sharing.h"

#include <millpond/detail/sharing_calls.h>

#include "block.h"

namespace millpond::torch {

c10::cuda::CUDACachingAllocator::ShareableHandle share(void* data, size_t nbytes) {
  const detail::SharedBlock shared = checked(detail::share_block(data, nbytes));
  return {static_cast<ptrdiff_t>(shared.offset), {shared.handle.begin(), shared.handle.end()}};
}

std::shared_ptr<void> open_shared(const std::string& handle,
                                  c10::cuda::CUDACachingAllocator::CUDAAllocator& native) {
  // PyTorch's own allocator puts two bytes before a legacy handle, which under the preloaded
  // library is one of Millpond's.
  detail::SharingHandle last{};
  if (handle.size() == last.size() || handle.size() == last.size() + 2) {
    handle.copy(last.data(), last.size(), handle.size() - last.size());
  }
  if (detail::is_own_handle(last)) {
    return {checked(detail::open_block(last, c10::cuda::current_device())), detail::close_block};
  }
  return started(native).getIpcDevPtr(handle);
}

c10::cuda::CUDACachingAllocator::CUDAAllocator& started(
    c10::cuda::CUDACachingAllocator::CUDAAllocator& native) {
  static std::once_flag once;
  std::call_once(once, [&] { native.init(c10::cuda::device_count()); });
  return native;
}

}  // namespace millpond::torch
