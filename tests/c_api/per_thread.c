#define CUDA_API_PER_THREAD_DEFAULT_STREAM
#include <millpond/c_api.h>

void free_on_own_null_stream(void* ptr) {
  millpond_deallocate_async(ptr, (millpond_device_t){MILLPOND_DEVICE_CUDA, 0}, NULL);
}

millpond_error_t allocate_on_own_null_stream(void** ptr, size_t nbytes) {
  return millpond_allocate_async(ptr, nbytes, 0, (millpond_device_t){MILLPOND_DEVICE_CUDA, 0},
                                 NULL);
}
