# Sets MILLPOND_HAS_CUDA and MILLPOND_HAS_KERNELS, and defines millpond_cuda_headers.
# The library takes only headers from the toolkit.

set(MILLPOND_HAS_CUDA OFF)
if(MILLPOND_CUDA)
  find_package(CUDAToolkit 12.5 QUIET)
endif()

if(MILLPOND_CUDA AND CUDAToolkit_FOUND)
  set(MILLPOND_HAS_CUDA ON)
  add_library(millpond_cuda_headers INTERFACE)
  target_include_directories(millpond_cuda_headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
  message(STATUS "Millpond: CUDA and CPU devices (CUDA toolkit ${CUDAToolkit_VERSION})")
elseif(MILLPOND_CUDA)
  message(STATUS "Millpond: CPU device only, as no CUDA toolkit of version 12.5 or later was found")
else()
  message(STATUS "Millpond: CPU device only, as MILLPOND_CUDA is off")
endif()

# Only examples and tests have kernels. They are built as PTX, which runs on any later GPU.
set(MILLPOND_HAS_KERNELS OFF)
if(MILLPOND_HAS_CUDA AND CUDAToolkit_NVCC_EXECUTABLE
   AND (MILLPOND_BUILD_EXAMPLES OR MILLPOND_BUILD_TESTS) AND NOT MILLPOND_SANITIZE)
  if(NOT CMAKE_CUDA_COMPILER)
    set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
  endif()
  if(NOT CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 75-virtual)
  endif()
  enable_language(CUDA)
  set(MILLPOND_HAS_KERNELS ON)
endif()
