// Every declaration of the C interface, with the layout that 64-bit programs are built against.

#include <millpond/c_api.h>

#define JOIN_EXPANDED(first, second) first##second
#define JOIN(first, second) JOIN_EXPANDED(first, second)
#define REQUIRE(condition) extern char JOIN(required_at_line_, __LINE__)[(condition) ? 1 : -1]

// Pointers to different types cannot be compared.
// NOLINTBEGIN(bugprone-macro-parentheses): some arguments are types.
#define FIELD(record, at, type, name) \
  REQUIRE(offsetof(record, name) == (at) && sizeof(&((record*)0)->name == (type*)1))

#define FUNCTION(result, name, ...) result (*pinned_##name)(__VA_ARGS__) = name
// NOLINTEND(bugprone-macro-parentheses)

REQUIRE(MILLPOND_OK == 0x00);
REQUIRE(MILLPOND_ERROR_INTERNAL == 0x01);
REQUIRE(MILLPOND_ERROR_INVALID_STATE == 0x02);
REQUIRE(MILLPOND_ERROR_NOT_SUPPORTED == 0x10);
REQUIRE(MILLPOND_ERROR_INVALID_ARGUMENT == 0x12);
REQUIRE(MILLPOND_ERROR_NOT_FOUND == 0x20);
REQUIRE(MILLPOND_ERROR_MEMORY_ALLOCATION_FAILED == 0x21);
REQUIRE(MILLPOND_DEVICE_CPU == 0);
REQUIRE(MILLPOND_DEVICE_CUDA == 1);
REQUIRE(MILLPOND_CONTENTS_KEEP == 0);
REQUIRE(MILLPOND_CONTENTS_DROP == 1);
REQUIRE(MILLPOND_RESIDENCE_DEVICE == 0);
REQUIRE(MILLPOND_RESIDENCE_HOST == 1);
REQUIRE(MILLPOND_OVERFLOW_NEVER == 0);
REQUIRE(MILLPOND_OVERFLOW_NEW_MEMORY == 1);
REQUIRE(MILLPOND_OVERFLOW_ALL_MEMORY == 2);
REQUIRE(MILLPOND_ACCESS_READ_WRITE == 0);
REQUIRE(MILLPOND_ACCESS_READ_ONLY == 1);
REQUIRE(MILLPOND_NO_LIMIT == SIZE_MAX);

// C99 allows a second declaration of an object only with the same type.
#define SAME_TYPE(first, second) \
  extern first is_##first;       \
  extern second is_##first

typedef void (*log_handler)(uint32_t, const char*, void*);
typedef bool (*progress_handler)(const millpond_plan_progress_t*, void*);
SAME_TYPE(millpond_error_t, uint32_t);
SAME_TYPE(millpond_device_type_t, int32_t);
SAME_TYPE(millpond_stream_t, struct CUstream_st*);
SAME_TYPE(millpond_contents_t, int32_t);
SAME_TYPE(millpond_residence_t, int32_t);
SAME_TYPE(millpond_overflow_t, int32_t);
SAME_TYPE(millpond_access_t, int32_t);
SAME_TYPE(millpond_log_handler_t, log_handler);

FIELD(millpond_device_t, 0, millpond_device_type_t, type);
FIELD(millpond_device_t, 4, int32_t, index);
REQUIRE(sizeof(millpond_device_t) == 8);

FIELD(millpond_device_info_t, 0, size_t, struct_size);
FIELD(millpond_device_info_t, 8, const char*, name);
FIELD(millpond_device_info_t, 16, size_t, total_bytes);
FIELD(millpond_device_info_t, 24, size_t, free_bytes);
FIELD(millpond_device_info_t, 32, bool, virtual_memory);
FIELD(millpond_device_info_t, 40, const char*, fallback_reason);

FIELD(millpond_copy_t, 0, void*, dst);
FIELD(millpond_copy_t, 8, const void*, src);
FIELD(millpond_copy_t, 16, size_t, nbytes);
REQUIRE(sizeof(millpond_copy_t) == 24);

FIELD(millpond_file_copy_t, 0, void*, dst);
FIELD(millpond_file_copy_t, 8, const char*, path);
FIELD(millpond_file_copy_t, 16, uint64_t, offset);
FIELD(millpond_file_copy_t, 24, size_t, nbytes);
REQUIRE(sizeof(millpond_file_copy_t) == 32);

FIELD(millpond_pool_stats_t, 0, size_t, struct_size);
FIELD(millpond_pool_stats_t, 8, size_t, live_bytes);
FIELD(millpond_pool_stats_t, 16, size_t, peak_live_bytes);
FIELD(millpond_pool_stats_t, 24, size_t, reserved_bytes);
FIELD(millpond_pool_stats_t, 32, size_t, peak_reserved_bytes);
FIELD(millpond_pool_stats_t, 40, size_t, cached_bytes);
FIELD(millpond_pool_stats_t, 48, size_t, pending_bytes);
FIELD(millpond_pool_stats_t, 56, size_t, graph_bytes);
FIELD(millpond_pool_stats_t, 64, size_t, limit_bytes);
FIELD(millpond_pool_stats_t, 72, uint64_t, allocations);
FIELD(millpond_pool_stats_t, 80, uint64_t, memory_calls);
FIELD(millpond_pool_stats_t, 88, uint64_t, fence_calls);
FIELD(millpond_pool_stats_t, 96, size_t, asleep_bytes);
FIELD(millpond_pool_stats_t, 104, size_t, host_bytes);
FIELD(millpond_pool_stats_t, 112, size_t, peak_host_bytes);
FIELD(millpond_pool_stats_t, 120, size_t, host_limit_bytes);

FIELD(millpond_plan_gap_t, 0, int64_t, lower);
FIELD(millpond_plan_gap_t, 8, int64_t, upper);
FIELD(millpond_plan_gap_t, 16, size_t, window_start);
FIELD(millpond_plan_gap_t, 24, size_t, window_end);
REQUIRE(sizeof(millpond_plan_gap_t) == 32);

FIELD(millpond_plan_buffer_t, 0, size_t, struct_size);
FIELD(millpond_plan_buffer_t, 8, int64_t, lower);
FIELD(millpond_plan_buffer_t, 16, int64_t, upper);
FIELD(millpond_plan_buffer_t, 24, size_t, size);
FIELD(millpond_plan_buffer_t, 32, size_t, alignment);
FIELD(millpond_plan_buffer_t, 40, const char*, name);
FIELD(millpond_plan_buffer_t, 48, const millpond_plan_gap_t*, gaps);
FIELD(millpond_plan_buffer_t, 56, size_t, gap_count);
FIELD(millpond_plan_buffer_t, 64, double, weight);
FIELD(millpond_plan_buffer_t, 72, bool, has_memory);
FIELD(millpond_plan_buffer_t, 73, bool, has_offset);
FIELD(millpond_plan_buffer_t, 74, bool, has_hint);
FIELD(millpond_plan_buffer_t, 75, bool, has_alias);
FIELD(millpond_plan_buffer_t, 76, uint32_t, memory);
FIELD(millpond_plan_buffer_t, 80, size_t, offset);
FIELD(millpond_plan_buffer_t, 88, size_t, hint);
FIELD(millpond_plan_buffer_t, 96, size_t, alias_parent);
FIELD(millpond_plan_buffer_t, 104, size_t, alias_offset);

FIELD(millpond_plan_memory_t, 0, size_t, struct_size);
FIELD(millpond_plan_memory_t, 8, millpond_device_t, device);
FIELD(millpond_plan_memory_t, 16, bool, has_capacity);
FIELD(millpond_plan_memory_t, 24, size_t, capacity);
FIELD(millpond_plan_memory_t, 32, const char*, name);

FIELD(millpond_plan_problem_t, 0, size_t, struct_size);
FIELD(millpond_plan_problem_t, 8, const millpond_plan_buffer_t*, buffers);
FIELD(millpond_plan_problem_t, 16, size_t, buffer_count);
FIELD(millpond_plan_problem_t, 24, const millpond_plan_memory_t*, memories);
FIELD(millpond_plan_problem_t, 32, size_t, memory_count);

FIELD(millpond_plan_progress_t, 0, size_t, struct_size);
FIELD(millpond_plan_progress_t, 8, uint32_t, memory);
FIELD(millpond_plan_progress_t, 16, size_t, arena_bytes);
FIELD(millpond_plan_progress_t, 24, size_t, lower_bound_bytes);
FIELD(millpond_plan_progress_t, 32, double, seconds);

FIELD(millpond_plan_options_t, 0, size_t, struct_size);
FIELD(millpond_plan_options_t, 8, bool, has_time_limit);
FIELD(millpond_plan_options_t, 9, bool, has_work_budget);
FIELD(millpond_plan_options_t, 10, bool, first_fit);
FIELD(millpond_plan_options_t, 12, uint32_t, threads);
FIELD(millpond_plan_options_t, 16, double, time_limit_seconds);
FIELD(millpond_plan_options_t, 24, uint64_t, work_budget);
FIELD(millpond_plan_options_t, 32, progress_handler, progress);
FIELD(millpond_plan_options_t, 40, void*, context);

FIELD(millpond_plan_arena_t, 0, millpond_device_t, device);
FIELD(millpond_plan_arena_t, 8, size_t, size);
FIELD(millpond_plan_arena_t, 16, size_t, alignment);
FIELD(millpond_plan_arena_t, 24, size_t, lower_bound_bytes);
REQUIRE(sizeof(millpond_plan_arena_t) == 32);

FIELD(millpond_plan_placement_t, 0, uint32_t, memory);
FIELD(millpond_plan_placement_t, 8, size_t, offset);
FIELD(millpond_plan_placement_t, 16, size_t, size);
REQUIRE(sizeof(millpond_plan_placement_t) == 24);

FIELD(millpond_plan_t, 0, size_t, struct_size);
FIELD(millpond_plan_t, 8, bool, optimal);
FIELD(millpond_plan_t, 16, millpond_plan_arena_t*, arenas);
FIELD(millpond_plan_t, 24, size_t, arena_count);
FIELD(millpond_plan_t, 32, millpond_plan_placement_t*, placements);
FIELD(millpond_plan_t, 40, size_t, placement_count);

FUNCTION(const char*, millpond_error_to_string, millpond_error_t);
FUNCTION(const char*, millpond_last_error_message, void);
FUNCTION(int, millpond_last_driver_error, void);
FUNCTION(void, millpond_set_log_handler, millpond_log_handler_t, void*);
FUNCTION(int32_t, millpond_device_count, millpond_device_type_t);
FUNCTION(millpond_error_t, millpond_device_info, millpond_device_t, millpond_device_info_t*);
FUNCTION(millpond_error_t, millpond_allocate, void**, size_t, size_t, millpond_device_t);
FUNCTION(void, millpond_deallocate, void*, millpond_device_t);
FUNCTION(millpond_error_t, millpond_allocate_async, void**, size_t, size_t, millpond_device_t,
         millpond_stream_t);
FUNCTION(void, millpond_deallocate_async, void*, millpond_device_t, millpond_stream_t);
FUNCTION(millpond_error_t, millpond_declare_use, void*, millpond_device_t, millpond_stream_t);
FUNCTION(millpond_error_t, millpond_allocate_host, void**, size_t, size_t, millpond_device_type_t);
FUNCTION(void, millpond_deallocate_host, void*, millpond_device_type_t);
FUNCTION(millpond_error_t, millpond_bound_stream_bind, millpond_bound_stream_t**, millpond_device_t,
         millpond_stream_t);
FUNCTION(void, millpond_bound_stream_destroy, millpond_bound_stream_t*);
FUNCTION(millpond_error_t, millpond_bound_stream_allocate, millpond_bound_stream_t*, void**, size_t,
         size_t);
FUNCTION(void, millpond_bound_stream_deallocate, millpond_bound_stream_t*, void*);
FUNCTION(millpond_error_t, millpond_bound_stream_begin_capture, millpond_bound_stream_t*);
FUNCTION(millpond_error_t, millpond_bound_stream_end_capture, millpond_bound_stream_t*);
FUNCTION(millpond_error_t, millpond_copy_host_to_device, void*, const void*, size_t,
         millpond_device_t);
FUNCTION(millpond_error_t, millpond_copy_device_to_host, void*, const void*, size_t,
         millpond_device_t);
FUNCTION(millpond_error_t, millpond_copy_device_to_device, void*, const void*, size_t,
         millpond_device_t);
FUNCTION(millpond_error_t, millpond_copy_host_to_device_batch, const millpond_copy_t*, size_t,
         millpond_device_t);
FUNCTION(millpond_error_t, millpond_copy_device_to_host_batch, const millpond_copy_t*, size_t,
         millpond_device_t);
FUNCTION(millpond_error_t, millpond_copy_file_to_device, void*, const char*, uint64_t, size_t,
         millpond_device_t);
FUNCTION(millpond_error_t, millpond_copy_file_to_device_batch, const millpond_file_copy_t*, size_t,
         millpond_device_t);
FUNCTION(millpond_error_t, millpond_copy_host_to_device_async, void*, const void*, size_t,
         millpond_device_t, millpond_stream_t);
FUNCTION(millpond_error_t, millpond_copy_device_to_host_async, void*, const void*, size_t,
         millpond_device_t, millpond_stream_t);
FUNCTION(millpond_error_t, millpond_copy_device_to_device_async, void*, const void*, size_t,
         millpond_device_t, millpond_stream_t);
FUNCTION(millpond_error_t, millpond_pool_stats, millpond_device_t, millpond_pool_stats_t*);
FUNCTION(millpond_error_t, millpond_pinned_stats, millpond_pool_stats_t*);
FUNCTION(millpond_error_t, millpond_reset_peak_stats, millpond_device_t);
FUNCTION(millpond_error_t, millpond_trim, millpond_device_t);
FUNCTION(millpond_error_t, millpond_set_memory_limit, millpond_device_t, size_t);
FUNCTION(millpond_error_t, millpond_set_throttle, millpond_device_t, bool);
FUNCTION(millpond_error_t, millpond_set_pinned_cache_limit, size_t);
FUNCTION(millpond_error_t, millpond_start_trace, const char*);
FUNCTION(millpond_error_t, millpond_stop_trace, void);
FUNCTION(millpond_error_t, millpond_start_trace_with_stacks, const char*);
FUNCTION(millpond_error_t, millpond_enable_peer_access, millpond_device_t, millpond_device_t);
FUNCTION(millpond_error_t, millpond_enable_rdma, millpond_device_t);
FUNCTION(millpond_error_t, millpond_set_current_tag, const char*);
FUNCTION(const char*, millpond_current_tag, void);
FUNCTION(millpond_error_t, millpond_sleep_tag, millpond_device_t, const char*, millpond_contents_t);
FUNCTION(millpond_error_t, millpond_begin_tag_for_all_threads, const char*);
FUNCTION(millpond_error_t, millpond_end_tag_for_all_threads, const char*);
FUNCTION(millpond_error_t, millpond_move_tag, millpond_device_t, const char*, millpond_residence_t);
FUNCTION(millpond_error_t, millpond_set_tag_overflow, millpond_device_t, const char*,
         millpond_overflow_t);
FUNCTION(millpond_error_t, millpond_set_host_limit, millpond_device_t, size_t);
FUNCTION(millpond_error_t, millpond_wake_tag, millpond_device_t, const char*);
FUNCTION(millpond_error_t, millpond_tag_stats, millpond_device_t, const char*,
         millpond_pool_stats_t*);
FUNCTION(millpond_error_t, millpond_growable_buffer_create, millpond_growable_buffer_t**, size_t,
         millpond_device_t);
FUNCTION(void, millpond_growable_buffer_destroy, millpond_growable_buffer_t*);
FUNCTION(millpond_error_t, millpond_growable_buffer_resize, millpond_growable_buffer_t*, size_t);
FUNCTION(void*, millpond_growable_buffer_data, const millpond_growable_buffer_t*);
FUNCTION(size_t, millpond_growable_buffer_size, const millpond_growable_buffer_t*);
FUNCTION(size_t, millpond_growable_buffer_capacity, const millpond_growable_buffer_t*);
FUNCTION(millpond_device_t, millpond_growable_buffer_device, const millpond_growable_buffer_t*);
FUNCTION(millpond_error_t, millpond_shared_buffer_create, millpond_shared_buffer_t**, size_t,
         millpond_device_t);
FUNCTION(millpond_error_t, millpond_shared_buffer_import_descriptors, millpond_shared_buffer_t**,
         const int*, size_t, millpond_access_t);
FUNCTION(millpond_error_t, millpond_shared_buffer_export_descriptors,
         const millpond_shared_buffer_t*, int*, size_t, size_t*, millpond_access_t);
FUNCTION(void, millpond_shared_buffer_destroy, millpond_shared_buffer_t*);
FUNCTION(void*, millpond_shared_buffer_data, const millpond_shared_buffer_t*);
FUNCTION(size_t, millpond_shared_buffer_size, const millpond_shared_buffer_t*);
FUNCTION(millpond_device_t, millpond_shared_buffer_device, const millpond_shared_buffer_t*);
FUNCTION(millpond_access_t, millpond_shared_buffer_access, const millpond_shared_buffer_t*);
FUNCTION(millpond_error_t, millpond_plan_memory, const millpond_plan_problem_t*,
         const millpond_plan_options_t*, millpond_plan_t*);
FUNCTION(millpond_error_t, millpond_check_plan, const millpond_plan_problem_t*,
         const millpond_plan_t*);
FUNCTION(void*, millpond_gpu_external_alloc, size_t);
FUNCTION(void, millpond_gpu_external_free, void*);
FUNCTION(void, millpond_gpu_external_empty_cache, void);

int main(void) { return pinned_millpond_device_count(MILLPOND_DEVICE_CPU) == 1 ? 0 : 1; }
