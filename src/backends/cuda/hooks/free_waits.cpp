#include "backends/cuda/hooks/free_waits.h"

#include "backends/cuda/contexts.h"
#include "backends/cuda/hooks/streams.h"

namespace millpond::cuda::hooks {
namespace {

constinit std::atomic<bool> has_created_context{false};

CUresult result_of_free(bool was_live) {
  return was_live ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

bool is_active(DeviceIndex index) {
  unsigned flags = 0;
  int active = 0;
  return started_device(index) != nullptr ||
         (driver().primary_ctx_get_state(index, &flags, &active) == CUDA_SUCCESS && active != 0);
}

template <typename Wait>
Error for_each_user(Place place, Wait wait) {
  const uint64_t users =
      place.gpu != nullptr ? place.gpu->peers | uint64_t{1} << place.gpu->index : UINT64_MAX;
  for (DeviceIndex index = 0; index < cuda_device_count(); ++index) {
    if ((users >> index & 1) != 0 && is_active(index)) {
      const Result<CudaDevice*> device = cuda_device(index);
      MILLPOND_TRY(device.ok() ? wait(**device) : device.error());
    }
  }
  return Error::Ok;
}

Error wait_for_users(Place place) { return for_each_user(place, wait_for_device); }

// Only the driver's own free can wait beside a capture, or for all contexts. It also knows whether
// the thread's capture mode allows that.
template <typename Pointer, typename Allocate, typename Free>
Error free_a_token(Allocate allocate, Free free) {
  Pointer token{};
  const Error error = relaxed([&] { return check(allocate(&token, 1), "allocating a byte"); });
  MILLPOND_TRY(error);
  const CUresult result = free(token);
  if (result != CUDA_SUCCESS) {
    (void)relaxed([&] { return check(free(token), "freeing a byte"); });
  }
  return check(result, "freeing a byte");
}

Error let_the_driver_wait(Place place) {
  return for_each_user(place, [&](CudaDevice& device) {
    return in_context(device.context, [&] {
      return place.gpu != nullptr ? free_a_token<CUdeviceptr>(driver().mem_alloc, driver().mem_free)
                                  : free_a_token<void*>(unhooked.mem_alloc_host.load(),
                                                        unhooked.mem_free_host.load());
    });
  });
}

}  // namespace

void note_created_context() noexcept { has_created_context = true; }

CUresult wait_and_free(Place place, Address start) noexcept {
  const bool is_covered = !has_capture() && !has_created_context;
  Error error = is_covered ? wait_for_users(place) : Error::InvalidState;
  if (error == Error::InvalidState && is_healthy()) {
    error = let_the_driver_wait(place);
    // A full device must still take frees. The pool then makes sure before it reuses the block.
    if (error == Error::MemoryAllocationFailed) {
      (void)wait_for_users(place);
      return result_of_free(place.served->deallocate(start));
    }
  }
  return error == Error::Ok ? result_of_free(place.served->deallocate(start, pool::AlreadyIdle{}))
                            : to_result(error);
}

// The block's own uses have ended, but its stream may still be using the bytes for an earlier one.
CUresult free_without_waiting(Place place, const Block& block) noexcept {
  const Address start = block.range.start;
  return result_of_free(has_reached(*place.gpu, block.stream, block.time)
                            ? place.served->deallocate(start, pool::AlreadyIdle{})
                            : place.served->deallocate(start));
}

}  // namespace millpond::cuda::hooks
