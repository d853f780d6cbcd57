# A libcuda.so.1 for tests, never installed. A program gets it from dlopen by linking this target,
# or by having $<TARGET_FILE_DIR:fake_cuda> in LD_LIBRARY_PATH.
find_package(Threads REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS driver/*.cpp)
add_library(fake_cuda SHARED ${sources})
target_include_directories(fake_cuda PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(fake_cuda PUBLIC millpond_cuda_headers PRIVATE Threads::Threads)
target_link_options(fake_cuda INTERFACE LINKER:--no-as-needed)
set_target_properties(fake_cuda PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib)
