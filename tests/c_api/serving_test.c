#include <string.h>
#include <unistd.h>

#include "check.h"

enum { kPage = 2 << 20 };

static const millpond_device_t kUnknown = {256, 0};

static bool reads_back(const void* data, const char* expected, millpond_device_t device) {
  char text[8] = "";
  CHECK_OK(millpond_copy_device_to_host(text, data, strlen(expected), device));
  return strcmp(text, expected) == 0;
}

static void test_growing_under_a_tag(millpond_device_t device) {
  millpond_growable_buffer_t* buffer;
  millpond_pool_stats_t stats = {.struct_size = sizeof stats};
  void* block;
  CHECK_FAILS(millpond_wake_tag(device, "model"), NOT_FOUND, "model");
  CHECK_OK(millpond_start_trace("/dev/null"));
  CHECK_FAILS(millpond_start_trace("/dev/null"), INVALID_STATE, "already");
  CHECK_OK(millpond_set_current_tag("model"));
  CHECK_FAILS(millpond_set_current_tag(""), INVALID_ARGUMENT, "tag");
  CHECK(strcmp(millpond_current_tag(), "model") == 0);
  CHECK_OK(millpond_growable_buffer_create(&buffer, 64 * kPage, device));
  CHECK_OK(millpond_allocate(&block, kPage, 0, device));
  CHECK_OK(millpond_set_current_tag(NULL));
  CHECK(millpond_current_tag() == NULL);

  void* const data = millpond_growable_buffer_data(buffer);
  CHECK_OK(millpond_growable_buffer_resize(buffer, 4));
  CHECK_OK(millpond_copy_host_to_device(data, "kept", 4, device));
  CHECK_OK(millpond_growable_buffer_resize(buffer, 2 * kPage));
  CHECK_FAILS(millpond_growable_buffer_resize(buffer, 65 * kPage), INVALID_ARGUMENT, "capacity");
  CHECK(millpond_growable_buffer_size(buffer) == 2 * kPage);
  CHECK(millpond_growable_buffer_capacity(buffer) == 64 * kPage);
  CHECK(millpond_growable_buffer_device(buffer).type == device.type);

  CHECK_FAILS(millpond_sleep_tag(device, "model", 256), INVALID_ARGUMENT, "256");
  CHECK_OK(millpond_sleep_tag(device, "model", MILLPOND_CONTENTS_KEEP));
  CHECK_OK(millpond_tag_stats(device, "model", &stats));
  CHECK(stats.reserved_bytes == 0 && stats.asleep_bytes == 3 * kPage);
  CHECK_OK(millpond_wake_tag(device, "model"));
  CHECK(millpond_growable_buffer_data(buffer) == data && reads_back(data, "kept", device));
  CHECK_OK(millpond_sleep_tag(device, "model", MILLPOND_CONTENTS_DROP));
  CHECK_OK(millpond_wake_tag(device, "model"));
  CHECK_FAILS(millpond_move_tag(device, "model", 256), INVALID_ARGUMENT, "256");
  CHECK_FAILS(millpond_set_tag_overflow(device, "model", 256), INVALID_ARGUMENT, "256");
  if (device.type == MILLPOND_DEVICE_CPU) {
    CHECK_FAILS(millpond_move_tag(device, "model", MILLPOND_RESIDENCE_HOST), NOT_SUPPORTED, "host");
  } else {
    CHECK_OK(millpond_set_host_limit(device, 8 * kPage));
    CHECK_OK(millpond_set_tag_overflow(device, "model", MILLPOND_OVERFLOW_NEVER));
    CHECK_OK(millpond_move_tag(device, "model", MILLPOND_RESIDENCE_HOST));
    CHECK_OK(millpond_tag_stats(device, "model", &stats));
    CHECK(stats.host_bytes == 3 * kPage && stats.host_limit_bytes == 8 * kPage);
    CHECK_OK(millpond_move_tag(device, "model", MILLPOND_RESIDENCE_DEVICE));
  }
  CHECK_OK(millpond_begin_tag_for_all_threads("model"));
  CHECK_OK(millpond_end_tag_for_all_threads("model"));
  CHECK_FAILS(millpond_end_tag_for_all_threads("model"), INVALID_STATE, "not begun");
  CHECK_FAILS(millpond_enable_rdma(device), INVALID_STATE, "empty");
  millpond_deallocate(block, device);
  millpond_growable_buffer_destroy(buffer);
  CHECK_OK(millpond_stop_trace());

  CHECK_FAILS(millpond_growable_buffer_create(&buffer, 1, kUnknown), INVALID_ARGUMENT, "256");
  CHECK(buffer == NULL && millpond_growable_buffer_data(buffer) == NULL);
  CHECK_FAILS(millpond_growable_buffer_resize(buffer, 1), INVALID_ARGUMENT, "`buffer`");
  CHECK_FAILS(millpond_growable_buffer_create(NULL, 1, device), INVALID_ARGUMENT, "`buffer`");
  CHECK_FAILS(millpond_tag_stats(device, "model", NULL), INVALID_ARGUMENT, "null");
  millpond_growable_buffer_destroy(buffer);
}

static void test_sharing(millpond_device_t device) {
  const millpond_access_t any = MILLPOND_ACCESS_READ_WRITE;
  millpond_shared_buffer_t* source;
  millpond_shared_buffer_t* view;
  int fds[4];
  size_t count = 9;
  CHECK_OK(millpond_shared_buffer_create(&source, 100, device));
  CHECK_OK(millpond_copy_host_to_device(millpond_shared_buffer_data(source), "both", 4, device));
  CHECK_FAILS(millpond_shared_buffer_export_descriptors(source, fds, 1, &count, any),
              INVALID_ARGUMENT, "`capacity`");
  CHECK(count == 0);
  CHECK_FAILS(millpond_shared_buffer_export_descriptors(NULL, fds, 4, &count, any),
              INVALID_ARGUMENT, "`buffer`");
  CHECK_FAILS(millpond_shared_buffer_export_descriptors(source, NULL, 4, &count, any),
              INVALID_ARGUMENT, "`descriptors`");
  CHECK_FAILS(millpond_shared_buffer_export_descriptors(source, fds, 4, NULL, any),
              INVALID_ARGUMENT, "`count`");
  CHECK_OK(
      millpond_shared_buffer_export_descriptors(source, fds, 4, &count, MILLPOND_ACCESS_READ_ONLY));
  millpond_shared_buffer_destroy(source);

  CHECK_FAILS(millpond_shared_buffer_import_descriptors(&view, fds, 1, any), INVALID_ARGUMENT,
              "1 descriptors");
  CHECK(view == NULL && millpond_shared_buffer_size(view) == 0);
  CHECK_FAILS(millpond_shared_buffer_import_descriptors(&view, NULL, 2, any), INVALID_ARGUMENT,
              "`descriptors`");
  CHECK_FAILS(millpond_shared_buffer_import_descriptors(&view, fds, count, 256), INVALID_ARGUMENT,
              "256");
  CHECK_OK(millpond_shared_buffer_import_descriptors(&view, fds, count, any));
  CHECK(count == 2 && close(fds[0]) == 0 && close(fds[1]) == 0);
  CHECK(millpond_shared_buffer_size(view) == 100);
  CHECK(millpond_shared_buffer_access(view) == MILLPOND_ACCESS_READ_ONLY);
  CHECK(millpond_shared_buffer_device(view).type == device.type);
  CHECK(reads_back(millpond_shared_buffer_data(view), "both", device));
  millpond_shared_buffer_destroy(view);
}

void test_serving(millpond_device_t device) {
  test_growing_under_a_tag(device);
  test_sharing(device);
  CHECK_FAILS(millpond_enable_peer_access(device, kUnknown), INVALID_ARGUMENT, "256");
  CHECK(millpond_enable_peer_access(device, device) ==
        (device.type == MILLPOND_DEVICE_CUDA ? MILLPOND_OK : MILLPOND_ERROR_NOT_SUPPORTED));
  CHECK_OK(millpond_trim(device));
  CHECK_OK(take_logged());
}
