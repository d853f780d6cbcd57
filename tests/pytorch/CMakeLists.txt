# Needs only headers and two libraries from the wheel, and not a PyTorch that imports.
if(MILLPOND_HAS_CUDA)
  include(${PROJECT_SOURCE_DIR}/cmake/adapter_hosts.cmake)
  find_python_package(torch torch)
endif()
set(torch ${torch_site}/torch)
if(NOT torch_version VERSION_GREATER_EQUAL 2.11 OR NOT EXISTS ${torch}/lib/libc10_cuda.so)
  add_test(NAME pytorch.fake COMMAND ${CMAKE_COMMAND} -E echo
    "Skipped: it needs the CUDA toolkit, and torch 2.11 or later built for CUDA")
  set_tests_properties(pytorch.fake PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
  return()
endif()

set(allocator ${PROJECT_SOURCE_DIR}/python/millpond/torch/csrc)
file(GLOB sources CONFIGURE_DEPENDS ${allocator}/*.cpp)
add_test_objects(pytorch_allocator ${sources})
# As the package builds it.
set_target_properties(pytorch_allocator PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(pytorch_allocator PUBLIC ${allocator})
target_include_directories(pytorch_allocator SYSTEM PUBLIC ${torch}/include)
target_link_libraries(pytorch_allocator PUBLIC
  ${torch}/lib/libc10_cuda.so ${torch}/lib/libc10.so CUDA::cudart)

# This part needs all of PyTorch to run, so here it is only compiled.
if(NOT MILLPOND_SANITIZE)
  add_test_objects(pytorch_kernel ${allocator}/aten/copy_kernel.cpp
    ${allocator}/aten/host_allocator.cpp)
  set_target_properties(pytorch_kernel PROPERTIES UNITY_BUILD ON)
  target_link_libraries(pytorch_kernel PRIVATE pytorch_allocator)
endif()

set(MILLPOND_NEWEST_TORCH_DIR "" CACHE PATH "A second PyTorch, which the allocator must compile against")
if(MILLPOND_NEWEST_TORCH_DIR)
  file(GLOB_RECURSE all_sources CONFIGURE_DEPENDS ${allocator}/*.cpp)
  add_test_objects(pytorch_newest ${all_sources})
  set_target_properties(pytorch_newest PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_include_directories(pytorch_newest PRIVATE ${allocator})
  target_include_directories(pytorch_newest SYSTEM PRIVATE ${MILLPOND_NEWEST_TORCH_DIR}/include)
  target_link_libraries(pytorch_newest PRIVATE CUDA::cudart)
endif()

add_test_objects(pytorch_cases
  allocator_test.cpp capture_test.cpp copies_test.cpp created_context_test.cpp
  external_streams_test.cpp fixture.cpp history_test.cpp pinned_test.cpp pool_threads_test.cpp
  random_test.cpp reuse_test.cpp rewind_test.cpp runtime_on_fake.cpp settings_test.cpp)
target_link_libraries(pytorch_cases PUBLIC pytorch_allocator)
add_backend_program(pytorch_fake fake pytorch_cases pytorch_allocator backend_main millpond_internal)
set_target_properties(pytorch_fake PROPERTIES ENABLE_EXPORTS ON)
add_backend_test(pytorch.fake FAKE_CUDA_DEVICE_COUNT=2 pytorch_fake)
add_backend_test(pytorch.fake.concurrent FAKE_CUDA_CONCURRENT=1 pytorch_fake
  --gtest_filter=*SideBySide)
add_backend_test(pytorch.fake.native PYTORCH_TEST_NATIVE=1 pytorch_fake
  --gtest_filter=PyTorchRandom.*)
