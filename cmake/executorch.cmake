# Defines millpond_executorch, ExecuTorch's runtime and kernels, if its Python package is found.
# The package's own CMake files are not used, as their targets need CMake 3.28.
include_guard(GLOBAL)

set(MILLPOND_EXECUTORCH_DIR "" CACHE PATH "The folder of the installed executorch Python package")
set(folder "${MILLPOND_EXECUTORCH_DIR}")
if(NOT folder)
  set(folder "$ENV{MILLPOND_EXECUTORCH_DIR}")
endif()
set(folder_was_named "${folder}")
if(NOT folder)
  # Finding the package does not import it, and so needs no PyTorch.
  execute_process(
    COMMAND python3 -c "import importlib.util as u; print(u.find_spec('executorch').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()

set(kernels ${folder}/lib/libexecutorch_kernels_optimized.so)
if(NOT folder OR NOT EXISTS ${kernels})
  if(folder_was_named)
    message(FATAL_ERROR "MILLPOND_EXECUTORCH_DIR is ${folder}, which is not the folder of the "
                        "executorch package, version 1.5 or later")
  endif()
  message(STATUS "ExecuTorch was not found, so its example and tests are skipped")
  return()
endif()
# A later run of CMake, started by the build, may have another environment.
set_property(CACHE MILLPOND_EXECUTORCH_DIR PROPERTY VALUE ${folder})

add_library(millpond_executorch INTERFACE IMPORTED GLOBAL)
target_include_directories(millpond_executorch INTERFACE
  ${folder}/include ${folder}/include/executorch/runtime/core/portable_type/c10)
target_compile_definitions(millpond_executorch INTERFACE
  C10_USING_CUSTOM_GENERATED_MACROS ET_EVENT_TRACER_ENABLED)
# Nothing refers to the kernels: they register themselves when they are loaded.
target_link_libraries(millpond_executorch INTERFACE
  -Wl,--push-state,--no-as-needed ${kernels} -Wl,--pop-state ${folder}/lib/libexecutorch.so)
