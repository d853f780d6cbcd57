# Each test here runs itself again in a fresh process.
add_test_objects(process_any debug_mode_test.cpp lifetime_test.cpp rdma_test.cpp sharing_test.cpp)
add_test_objects(process_environment environment_test.cpp resource_limits_test.cpp)

function(add_process_suite backend exits)
  set(program process_${backend})
  add_backend_program(${program} ${backend} process_any backend_main ${ARGN})
  add_backend_test(process.${backend} "" ${program} --gtest_filter=-Exit.*:ComputeSanitizer.*)
  add_backend_test(process.${backend}.exit "" ${program} --gtest_filter=Exit.*
    --gtest_repeat=${exits} --gtest_brief=1)
endfunction()

add_test_objects(process_no_driver no_driver_test.cpp)
add_process_suite(cpu 200 process_environment process_no_driver millpond)

if(MILLPOND_HAS_CUDA)
  add_test_objects(process_cuda exports_test.cpp first_capture_test.cpp pinned_size_test.cpp)
  add_test_objects(process_driver_variants driver_variants_test.cpp import_faults_test.cpp
    page_access_test.cpp staging_test.cpp)
  add_process_suite(fake 200 process_environment process_cuda process_driver_variants lock_check
    millpond)
  add_test_objects(process_workers workers_test.cpp)
  add_backend_program(workers_fake fake process_workers backend_main millpond_internal)
  add_backend_test(process.fake.workers "" workers_fake)
endif()

if(MILLPOND_HAS_KERNELS)
  add_test_objects(process_compute_sanitizer compute_sanitizer_test.cpp)
  add_process_suite(gpu 3 process_cuda process_compute_sanitizer millpond_internal)
  add_backend_test(process.gpu.compute_sanitizer "" process_gpu --gtest_filter=ComputeSanitizer.*)
  set_tests_properties(process.gpu.compute_sanitizer PROPERTIES
    SKIP_REGULAR_EXPRESSION "\\[  SKIPPED \\]"
    ENVIRONMENT_MODIFICATION PATH=path_list_append:${CUDAToolkit_BIN_DIR})
endif()
