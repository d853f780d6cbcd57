add_executable(core_test
  cores_test.cpp device_names_test.cpp failure_test.cpp hierarchical_allocator_test.cpp
  limit_names_test.cpp locks_test.cpp memory_allocator_test.cpp per_thread_stream_test.cpp
  result_test.cpp sizes_test.cpp)
set_source_files_properties(per_thread_stream_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(core_test PRIVATE millpond_internal heap_watch test_support GTest::gtest_main)
target_compile_options(core_test PRIVATE -O0)
add_test(NAME core COMMAND core_test)

add_test(NAME core.headers_compile_alone COMMAND ${CMAKE_COMMAND}
  -DCOMPILER=${CMAKE_CXX_COMPILER} -DINCLUDE_DIR=${PROJECT_SOURCE_DIR}/include
  "-DCUDA_INCLUDES=$<$<BOOL:${MILLPOND_HAS_CUDA}>:${CUDAToolkit_INCLUDE_DIRS}>"
  -P ${CMAKE_CURRENT_SOURCE_DIR}/check_headers.cmake)
