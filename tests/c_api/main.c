// Usage: c_api_test cpu|cuda. With `cpu`, no CUDA device may be visible.

#include <string.h>

#include "check.h"

static const millpond_device_t kCpu = {MILLPOND_DEVICE_CPU, 0};
static const millpond_device_t kGpu = {MILLPOND_DEVICE_CUDA, 0};

static void test_bad_devices(void) {
  // 256 would be the CPU if it were narrowed to a byte.
  const millpond_device_t unknown = {256, 0};
  const millpond_device_t absent = {MILLPOND_DEVICE_CPU, 1};
  void* ptr = &ptr;
  CHECK(millpond_device_count(unknown.type) == 0);
  CHECK_FAILS(millpond_allocate(&ptr, 1, 0, unknown), INVALID_ARGUMENT, "256 is no device type");
  CHECK(ptr == NULL);
  CHECK_FAILS(millpond_allocate_host(&ptr, 1, 0, -1), INVALID_ARGUMENT, "-1 is no device type");
  CHECK_FAILS(millpond_trim(unknown), INVALID_ARGUMENT, "256");
  CHECK_FAILS(millpond_allocate(&ptr, 1, 0, absent), INVALID_ARGUMENT, "1");
  millpond_deallocate(&ptr, unknown);
  CHECK_FAILS(take_logged(), INVALID_ARGUMENT, "256");
  CHECK(strcmp(millpond_error_to_string(MILLPOND_ERROR_NOT_FOUND), "NotFound") == 0);
  CHECK(strcmp(millpond_error_to_string(999), "Unknown") == 0);
}

static void test_struct_sizes(void) {
  struct {
    millpond_pool_stats_t stats;
    size_t later_field;
  } later = {{.struct_size = sizeof later}, 77};
  CHECK_OK(millpond_pool_stats(kCpu, &later.stats));
  CHECK(later.stats.struct_size == sizeof later && later.later_field == 77);
  CHECK(later.stats.limit_bytes == MILLPOND_NO_LIMIT);

  millpond_pool_stats_t earlier = {.struct_size = offsetof(millpond_pool_stats_t, asleep_bytes),
                                   .asleep_bytes = 77};
  CHECK_OK(millpond_pool_stats(kCpu, &earlier));
  CHECK(earlier.limit_bytes == MILLPOND_NO_LIMIT && earlier.asleep_bytes == 77);

  millpond_pool_stats_t unset = {0};
  CHECK_FAILS(millpond_pool_stats(kCpu, &unset), INVALID_ARGUMENT, "sizeof(millpond_pool_stats_t)");
  CHECK(unset.limit_bytes == 0);
  CHECK_FAILS(millpond_pool_stats(kCpu, NULL), INVALID_ARGUMENT, "null");
  CHECK_FAILS(millpond_device_info(kCpu, NULL), INVALID_ARGUMENT, "null");
}

static void test_without_gpu(void) {
  void* ptr = &ptr;
  CHECK(millpond_device_count(MILLPOND_DEVICE_CUDA) == 0);
  CHECK_FAILS(millpond_allocate(&ptr, 1, 0, kGpu), NOT_FOUND, "CUDA");
  CHECK(millpond_gpu_external_alloc(1) == NULL);
  CHECK_FAILS(take_logged(), NOT_FOUND, "CUDA");
  millpond_gpu_external_free(NULL);
  CHECK_OK(take_logged());

  millpond_set_log_handler(NULL, NULL);
  millpond_gpu_external_empty_cache();
  CHECK_OK(take_logged());
}

static void test_onnx_runtime_shapes(void) {
  void* (*const allocate)(size_t) = millpond_gpu_external_alloc;
  void (*const deallocate)(void*) = millpond_gpu_external_free;
  void (*const empty_cache)(void) = millpond_gpu_external_empty_cache;
  millpond_pool_stats_t stats = {.struct_size = sizeof stats};

  void* ptr = allocate(4096);
  CHECK_OK(millpond_pool_stats(kGpu, &stats));
  CHECK(ptr != NULL && stats.live_bytes == 4096);
  deallocate(ptr);
  empty_cache();
  CHECK_OK(millpond_pool_stats(kGpu, &stats));
  CHECK(stats.reserved_bytes == 0);
  CHECK(allocate(0) == NULL);
  CHECK_OK(take_logged());
  CHECK(allocate(SIZE_MAX / 4) == NULL);
  CHECK(take_logged() == MILLPOND_ERROR_MEMORY_ALLOCATION_FAILED);
}

static void test_pinned(void) {
  millpond_pool_stats_t stats = {.struct_size = sizeof stats};
  void* ptr;
  CHECK_OK(millpond_allocate_host(&ptr, 8192, 0, MILLPOND_DEVICE_CUDA));
  CHECK_OK(millpond_pinned_stats(&stats));
  CHECK(stats.live_bytes == 8192);
  millpond_deallocate_host(ptr, MILLPOND_DEVICE_CUDA);
  CHECK_OK(millpond_set_pinned_cache_limit(0));
  CHECK_OK(millpond_pinned_stats(&stats));
  CHECK(stats.reserved_bytes == 0);
}

int main(int argc, char** argv) {
  start_logging();
  if (argc > 1 && strcmp(argv[1], "cuda") == 0) {
    test_memory(kGpu);
    test_onnx_runtime_shapes();
    test_pinned();
    test_serving(kGpu);
  } else {
    test_memory(kCpu);
    test_serving(kCpu);
    test_planning();
    test_bad_devices();
    test_struct_sizes();
    test_without_gpu();
  }
  return failure_count() != 0;
}
