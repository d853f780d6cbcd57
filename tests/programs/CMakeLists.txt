# Whole programs with kernels running. scripts/gpu-check runs those in Python, through run.py.
if(NOT MILLPOND_HAS_KERNELS OR NOT TARGET CUDA::cuda_driver)
  return()
endif()

# CMake before 3.25.2 does not know this flag.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)
add_executable(program_contexts contexts.cu)
target_link_libraries(program_contexts PRIVATE millpond_internal CUDA::cuda_driver)
set_target_properties(program_contexts PROPERTIES EXPORT_COMPILE_COMMANDS OFF LINKER_LANGUAGE CXX)
foreach(case green-null green-free green-ends plain-null plain-free plain-ends)
  add_test(NAME program.contexts.${case} COMMAND if_gpu $<TARGET_FILE:program_contexts> ${case})
  set_tests_properties(program.contexts.${case} PROPERTIES LABELS gpu SKIP_RETURN_CODE 77)
endforeach()
