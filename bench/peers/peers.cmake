# Builds a module for each peer that is installed, and adds its version to peer_versions.
# PyTorch and RMM are taken from the packages that Python3_EXECUTABLE sees.

include(${PROJECT_SOURCE_DIR}/cmake/adapter_hosts.cmake)

add_peer(cuda LIBRARIES CUDA::cudart_static)
string(APPEND peer_versions ", CUDA ${CUDAToolkit_VERSION}")

find_python_package(torch torch)
set(torch ${torch_site}/torch)
if(torch_version VERSION_GREATER_EQUAL 2.11 AND EXISTS ${torch}/lib/libc10_cuda.so)
  add_peer(torch HEADERS ${torch}/include
           LIBRARIES ${torch}/lib/libc10_cuda.so ${torch}/lib/libc10.so CUDA::cudart)
  string(APPEND peer_versions ", PyTorch ${torch_version}")
else()
  message(STATUS "Millpond: the benchmark lacks PyTorch (torch 2.11 or later, built for CUDA)")
endif()

if(TARGET millpond_rmm)
  add_peer(rmm LIBRARIES millpond_rmm)
  get_target_property(rmm_version millpond_rmm VERSION)
  string(APPEND peer_versions ", RMM ${rmm_version}")
else()
  message(STATUS "Millpond: the benchmark lacks RMM "
                 "(librmm-cu${CUDAToolkit_VERSION_MAJOR} 26.10 or later)")
endif()
