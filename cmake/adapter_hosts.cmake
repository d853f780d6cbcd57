# What examples, tests and the benchmark compile the CUDA adapters against:
#   millpond_nve_interface  a declaration of NVE's allocator interface
#   millpond_cccl           the toolkit's CCCL, for the host compiler
#   millpond_rmm            RMM with its own CCCL, only if Python3_EXECUTABLE sees the package
# Needs the CUDA toolkit.
include_guard(GLOBAL)

add_library(millpond_nve_interface INTERFACE)
target_include_directories(millpond_nve_interface INTERFACE ${PROJECT_SOURCE_DIR}/tests/adapters/nve)
target_link_libraries(millpond_nve_interface INTERFACE millpond_cuda_headers)

# CUDA 13 keeps CCCL in a folder of its own, which older CMake does not know.
add_library(millpond_cccl INTERFACE)
target_link_libraries(millpond_cccl INTERFACE millpond_cuda_headers)
foreach(folder IN LISTS CUDAToolkit_INCLUDE_DIRS)
  if(EXISTS ${folder}/cccl)
    target_include_directories(millpond_cccl SYSTEM INTERFACE ${folder}/cccl)
  endif()
endforeach()
if(CUDAToolkit_VERSION_MAJOR LESS 13)
  # Only nvcc can compile the CUDA system of older Thrust, and the allocator does not need it.
  target_compile_definitions(millpond_cccl INTERFACE THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP)
endif()

# Sets NAME_version, and NAME_site to the folder that the package is in. Imports nothing of it.
function(find_python_package name package)
  find_package(Python3 3.8 QUIET COMPONENTS Interpreter)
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

find_python_package(rmm librmm-cu${CUDAToolkit_VERSION_MAJOR})
find_python_package(logger rapids-logger)
if(rmm_version VERSION_GREATER_EQUAL 26.10 AND logger_site)
  set(rmm ${rmm_site}/librmm)
  set(logger ${logger_site}/rapids_logger)
  # The package's own CMake files need CMake 4. Link this first: its copy of CCCL must come before
  # the toolkit's.
  add_library(millpond_rmm INTERFACE)
  target_include_directories(millpond_rmm SYSTEM INTERFACE
    ${rmm}/include/rapids ${rmm}/include ${logger}/include)
  target_link_libraries(millpond_rmm INTERFACE
    ${rmm}/lib64/librmm.so ${logger}/lib64/librapids_logger.so CUDA::cudart_static)
  # librmm cannot find the logger by itself, so its user must name it.
  target_link_options(millpond_rmm INTERFACE LINKER:--no-as-needed)
  set_target_properties(millpond_rmm PROPERTIES VERSION ${rmm_version})
endif()
