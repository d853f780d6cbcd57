# A libcuda.so.1 for tests, never installed. A program gets it from dlopen by linking this target,
# or by having $<TARGET_FILE_DIR:fake_cuda> in LD_LIBRARY_PATH.
find_package(Threads REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS driver/*.cpp)
add_library(fake_cuda SHARED ${sources})
target_include_directories(fake_cuda PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
# For the arguments of the library's one kernel, and the ranks of its locks.
target_include_directories(fake_cuda PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(fake_cuda PUBLIC millpond_cuda_headers PRIVATE Threads::Threads)
target_link_options(fake_cuda INTERFACE LINKER:--no-as-needed)
# Its own calls must not bind to a real driver that the process has loaded as well.
target_link_options(fake_cuda PRIVATE LINKER:-Bsymbolic LINKER:-z,nodelete)
# Fast enough for thousands of streams in any build type, and quick to compile.
target_compile_options(fake_cuda PRIVATE -O1)
set_target_properties(fake_cuda PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib)

add_executable(fake_cuda_test
  tests/capture_test.cpp tests/context_test.cpp tests/hold_test.cpp tests/memory_test.cpp
  tests/order_test.cpp)
target_link_libraries(fake_cuda_test PRIVATE fake_cuda GTest::gtest_main)
add_test(NAME fake_cuda COMMAND fake_cuda_test --gtest_filter=-FakeConfigured.*)
add_test(NAME fake_cuda.configured COMMAND fake_cuda_test --gtest_filter=FakeConfigured.*)
set_tests_properties(fake_cuda.configured PROPERTIES
  ENVIRONMENT "FAKE_CUDA_CONCURRENT=1;FAKE_CUDA_DEVICE_COUNT=2")
