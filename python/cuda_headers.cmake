# Where there is no CUDA toolkit, stands NVIDIA's header packages in for it. The build backend asks
# for them, and the library takes only headers from the toolkit.

find_package(CUDAToolkit 12.5 QUIET)
if(CUDAToolkit_FOUND)
  return()
endif()

execute_process(COMMAND ${Python_EXECUTABLE} -c "import sys; print(*sys.path, sep=';', end='')"
                OUTPUT_VARIABLE package_folders)
foreach(folder IN LISTS package_folders)
  set(headers ${folder}/nvidia/cu13/include)
  if(EXISTS ${headers}/cuda.h AND EXISTS ${headers}/crt/host_defines.h)
    # The library's own search then leaves these results alone.
    set(CMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit ON)
    set(CUDAToolkit_FOUND TRUE)
    set(CUDAToolkit_INCLUDE_DIRS ${headers})
    set(CUDAToolkit_VERSION "13, headers from Python packages")
    break()
  endif()
endforeach()
