# Builds a module for each peer that is installed, and adds its version to peer_versions.
# PyTorch and RMM are taken from the packages that Python3_EXECUTABLE sees.

find_package(Python3 3.8 QUIET COMPONENTS Interpreter)

function(add_peer name)
  cmake_parse_arguments(PARSE_ARGV 1 peer "" "" "HEADERS;LIBRARIES")
  set(target millpond_bench_${name})
  add_library(${target} MODULE peers/${name}.cpp)
  set_target_properties(${target} PROPERTIES PREFIX "")
  target_include_directories(${target} SYSTEM BEFORE PRIVATE ${peer_HEADERS})
  target_link_libraries(${target} PRIVATE millpond_private ${peer_LIBRARIES})
  add_dependencies(millpond_bench ${target})
endfunction()

# Sets NAME_version, and NAME_site to the folder that the package is in. Imports nothing of it.
function(find_python_package name package)
  set(found "")
  if(Python3_FOUND)
    execute_process(
      COMMAND ${Python3_EXECUTABLE} -c "from importlib.metadata import distribution
package = distribution('${package}')
print(package.version, package.locate_file(''), sep=';', end='')"
      OUTPUT_VARIABLE found ERROR_QUIET)
  endif()
  list(POP_FRONT found version site)
  set(${name}_version "${version}" PARENT_SCOPE)
  set(${name}_site "${site}" PARENT_SCOPE)
endfunction()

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

set(rmm_package librmm-cu${CUDAToolkit_VERSION_MAJOR})
find_python_package(rmm ${rmm_package})
find_python_package(logger rapids-logger)
if(rmm_version VERSION_GREATER_EQUAL 26.10 AND logger_site)
  set(rmm ${rmm_site}/librmm)
  set(logger ${logger_site}/rapids_logger)
  # The package's own CMake files need CMake 4. Its copy of CCCL must come before the toolkit's.
  add_peer(rmm HEADERS ${rmm}/include/rapids ${rmm}/include ${logger}/include
           LIBRARIES ${rmm}/lib64/librmm.so ${logger}/lib64/librapids_logger.so CUDA::cudart_static)
  # librmm cannot find the logger by itself, so the module must name it.
  target_link_options(millpond_bench_rmm PRIVATE LINKER:--no-as-needed)
  string(APPEND peer_versions ", RMM ${rmm_version}")
else()
  message(STATUS "Millpond: the benchmark lacks RMM (${rmm_package} 26.10 or later)")
endif()
