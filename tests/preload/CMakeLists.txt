# Driver-API programs that know nothing of Millpond, under the preloaded library.
if(NOT TARGET millpond_preload)
  return()
endif()

set(preload LD_PRELOAD=$<TARGET_FILE:millpond_preload>)
add_test_objects(preload_any fixture.cpp blocks_test.cpp captures_test.cpp contexts_test.cpp
  copies_test.cpp ipc_test.cpp ordered_test.cpp settings_test.cpp ../support/cuda_backend.cpp)
add_test_objects(preload_on_fake devices_test.cpp random_test.cpp registrars_test.cpp room_test.cpp
  reuse_test.cpp routes_test.cpp two_devices_test.cpp)

# One source under the names of the libraries that register memory, and under a name of no account.
foreach(name nccl mpi bystander)
  add_library(stand_in_${name} MODULE stand_in.c)
  target_link_libraries(stand_in_${name} PRIVATE ${CMAKE_DL_LIBS})
  target_compile_options(stand_in_${name} PRIVATE -O0)
  set_target_properties(stand_in_${name} PROPERTIES OUTPUT_NAME ${name})
endforeach()
target_compile_definitions(preload_on_fake PRIVATE STAND_INS="${CMAKE_CURRENT_BINARY_DIR}")

add_executable(preload_fake)
target_link_libraries(preload_fake PRIVATE preload_any preload_on_fake backend_main fake_backend
  host_kernels fake_cuda)
add_dependencies(preload_fake millpond_preload stand_in_nccl stand_in_mpi stand_in_bystander)
# The library that the preloaded one loads needs the sanitizer's functions, and is found only by this path under one.
set_target_properties(preload_fake PROPERTIES ENABLE_EXPORTS ON)
if(MILLPOND_SANITIZE)
  list(APPEND preload LD_LIBRARY_PATH=$<TARGET_FILE_DIR:millpond>)
endif()
add_backend_test(preload.fake "${preload};FAKE_CUDA_FREES_WAIT=1" preload_fake)
add_backend_test(preload.fake.plain_pages "${preload};FAKE_CUDA_FREES_WAIT=1;MILLPOND_VIRTUAL_MEMORY=0"
  preload_fake --gtest_filter=*Blocking*:*UnderAReader*:*Misuse*:*Reset*Frees*:*Release*:*Pageable*:Random.*-*OrderedBlock*)

if(NOT MILLPOND_SANITIZE)
  add_executable(preload_no_cuda no_cuda.c)
  target_link_libraries(preload_no_cuda PRIVATE ${CMAKE_DL_LIBS})
  add_dependencies(preload_no_cuda millpond_preload stand_in_bystander)
  add_test(NAME preload.no_cuda COMMAND preload_no_cuda $<TARGET_FILE:stand_in_bystander>)
  set_tests_properties(preload.no_cuda PROPERTIES ENVIRONMENT ${preload})
endif()

if(MILLPOND_HAS_KERNELS AND TARGET CUDA::cuda_driver)
  add_executable(preload_gpu)
  target_link_libraries(preload_gpu PRIVATE preload_any backend_main gpu_backend gpu_kernels
    CUDA::cudart_static CUDA::cuda_driver)
  set_target_properties(preload_gpu PROPERTIES LINKER_LANGUAGE CXX SKIP_BUILD_RPATH ON)
  add_dependencies(preload_gpu millpond_preload)
  add_test(NAME preload.gpu COMMAND if_gpu $<TARGET_FILE:preload_gpu>)
  set_tests_properties(preload.gpu PROPERTIES ENVIRONMENT ${preload})
  # This shows that what those tests expect is what the driver does.
  add_test(NAME preload.gpu.unhooked COMMAND if_gpu $<TARGET_FILE:preload_gpu> --gtest_filter=AsTheDriver.*)
  set_tests_properties(preload.gpu preload.gpu.unhooked PROPERTIES
    LABELS gpu RUN_SERIAL ON SKIP_RETURN_CODE 77 TIMEOUT 120)
endif()
