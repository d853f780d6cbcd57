#pragma once

// The end of <millpond/c_api.h> in a source file whose null stream is the per-thread one. The
// library reads null as the legacy stream, so each call that takes a stream goes through a wrapper.

static inline millpond_stream_t millpond_detail_per_thread(millpond_stream_t stream) {
  return stream ? stream : (millpond_stream_t)0x2;
}

static inline millpond_error_t millpond_detail_allocate_async(void** ptr, size_t nbytes,
                                                              size_t alignment,
                                                              millpond_device_t device,
                                                              millpond_stream_t stream) {
  return millpond_allocate_async(ptr, nbytes, alignment, device,
                                 millpond_detail_per_thread(stream));
}
#define millpond_allocate_async millpond_detail_allocate_async

static inline void millpond_detail_deallocate_async(void* ptr, millpond_device_t device,
                                                    millpond_stream_t stream) {
  millpond_deallocate_async(ptr, device, millpond_detail_per_thread(stream));
}
#define millpond_deallocate_async millpond_detail_deallocate_async

static inline millpond_error_t millpond_detail_declare_use(void* ptr, millpond_device_t device,
                                                           millpond_stream_t stream) {
  return millpond_declare_use(ptr, device, millpond_detail_per_thread(stream));
}
#define millpond_declare_use millpond_detail_declare_use

static inline millpond_error_t millpond_detail_bound_stream_bind(millpond_bound_stream_t** bound,
                                                                 millpond_device_t device,
                                                                 millpond_stream_t stream) {
  return millpond_bound_stream_bind(bound, device, millpond_detail_per_thread(stream));
}
#define millpond_bound_stream_bind millpond_detail_bound_stream_bind

static inline millpond_error_t millpond_detail_copy_host_to_device_async(void* dst, const void* src,
                                                                         size_t nbytes,
                                                                         millpond_device_t device,
                                                                         millpond_stream_t stream) {
  return millpond_copy_host_to_device_async(dst, src, nbytes, device,
                                            millpond_detail_per_thread(stream));
}
#define millpond_copy_host_to_device_async millpond_detail_copy_host_to_device_async

static inline millpond_error_t millpond_detail_copy_device_to_host_async(void* dst, const void* src,
                                                                         size_t nbytes,
                                                                         millpond_device_t device,
                                                                         millpond_stream_t stream) {
  return millpond_copy_device_to_host_async(dst, src, nbytes, device,
                                            millpond_detail_per_thread(stream));
}
#define millpond_copy_device_to_host_async millpond_detail_copy_device_to_host_async

static inline millpond_error_t millpond_detail_copy_device_to_device_async(
    void* dst, const void* src, size_t nbytes, millpond_device_t device, millpond_stream_t stream) {
  return millpond_copy_device_to_device_async(dst, src, nbytes, device,
                                              millpond_detail_per_thread(stream));
}
#define millpond_copy_device_to_device_async millpond_detail_copy_device_to_device_async
