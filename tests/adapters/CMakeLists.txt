add_test_objects(adapters_pmr pmr_test.cpp)
add_backend_program(adapters_cpu cpu adapters_pmr contract_fixture backend_main millpond_internal)
add_backend_test(adapters.cpu "" adapters_cpu)

if(NOT MILLPOND_HAS_CUDA)
  return()
endif()
include(${PROJECT_SOURCE_DIR}/cmake/adapter_hosts.cmake)

add_test_objects(adapters_cuda cccl_test.cpp nve_test.cpp)
target_link_libraries(adapters_cuda PRIVATE millpond_cccl millpond_nve_interface)
set(suite adapters_pmr adapters_cuda contract_fixture backend_main millpond_internal)

add_test_objects(adapters_failures nve_failure_test.cpp)
target_link_libraries(adapters_failures PRIVATE millpond_nve_interface)
add_backend_program(adapters_fake fake adapters_failures ${suite})
add_backend_test(adapters.fake "" adapters_fake)

if(NOT MILLPOND_HAS_KERNELS)
  return()
endif()
add_backend_program(adapters_gpu gpu ${suite})
add_backend_test(adapters.gpu "" adapters_gpu)

if(TARGET millpond_rmm)
  add_library(adapters_rmm OBJECT rmm_test.cpp)
  target_link_libraries(adapters_rmm PUBLIC millpond_rmm test_support)
  add_backend_program(rmm_gpu gpu adapters_rmm contract_fixture backend_main millpond_internal)
  add_backend_test(adapters.rmm.gpu "" rmm_gpu)
else()
  add_test(NAME adapters.rmm.gpu COMMAND ${CMAKE_COMMAND} -E echo
    "Skipped: librmm-cu${CUDAToolkit_VERSION_MAJOR} 26.10 or later is not installed")
  set_tests_properties(adapters.rmm.gpu PROPERTIES LABELS gpu SKIP_REGULAR_EXPRESSION Skipped)
endif()
