add_executable(runtime_test
  allocator_defaults_test.cpp device_memory_buffer_test.cpp registry_test.cpp)
target_link_libraries(runtime_test PRIVATE millpond heap_watch test_support GTest::gtest_main)
target_compile_options(runtime_test PRIVATE -O0)
add_test(NAME runtime COMMAND runtime_test)

add_executable(embedded_runtime embedded_runtime.cpp)
target_include_directories(embedded_runtime PRIVATE ..)
target_link_libraries(embedded_runtime PRIVATE millpond millpond_private)
target_compile_options(embedded_runtime PRIVATE -fno-exceptions -fno-rtti)
add_test(NAME runtime.embedded COMMAND embedded_runtime)
