# Builds a module for each peer that is installed, and adds its version to peer_versions.
# PyTorch and RMM are taken from the packages that Python3_EXECUTABLE sees.

include(${PROJECT_SOURCE_DIR}/cmake/adapter_hosts.cmake)

add_peer(cuda LIBRARIES CUDA::cudart_static)
string(APPEND peer_versions ", CUDA ${CUDAToolkit_VERSION}")

find_python_package(torch torch)
set(torch ${torch_site}/torch)
if(torch_version VERSION_GREATER_EQUAL 2.11 AND EXISTS ${torch}/lib/libc10_cuda.so)
  set(c10 ${torch}/lib/libc10_cuda.so ${torch}/lib/libc10.so CUDA::cudart)
  add_peer(torch HEADERS ${torch}/include LIBRARIES ${c10})

  # Millpond's allocator for PyTorch, as the Python package builds it: one unit, at -O2.
  file(GLOB allocator_sources CONFIGURE_DEPENDS
       ${PROJECT_SOURCE_DIR}/python/millpond/torch/csrc/*.cpp)
  add_peer(torch_allocator SOURCES ${allocator_sources} HEADERS ${torch}/include
           LIBRARIES millpond ${c10})
  set_target_properties(millpond_bench_torch_allocator PROPERTIES UNITY_BUILD ON)
  target_compile_options(millpond_bench_torch_allocator PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O2>)
  # The tests compile the same files, and those are the commands that clang-tidy should find.
  set_target_properties(millpond_bench_torch_allocator PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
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
