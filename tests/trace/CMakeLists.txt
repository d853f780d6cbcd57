add_executable(trace_test stacks_test.cpp trace_test.cpp)
target_link_libraries(trace_test PRIVATE millpond_formats millpond test_support GTest::gtest_main)
add_test(NAME trace COMMAND trace_test)

if(MILLPOND_HAS_CUDA)
  add_library(range_printer MODULE range_printer.cpp)
  target_link_libraries(range_printer PRIVATE millpond_cuda_headers)
  add_test(NAME trace.profiler_ranges COMMAND trace_test --gtest_filter=Trace.HasEveryRoute*)
  set_tests_properties(trace.profiler_ranges PROPERTIES
    ENVIRONMENT NVTX_INJECTION64_PATH=$<TARGET_FILE:range_printer>
    PASS_REGULAR_EXPRESSION "<find memory><grow></></>.*<give back pages></>")
endif()
