# What users rely on. Lines are added to these files, and never changed or removed.
if(MILLPOND_SANITIZE)
  return()
endif()

function(add_surface_program name source)
  add_executable(surface_${name} ${source})
  target_link_libraries(surface_${name} PRIVATE millpond::millpond ${ARGN})
  target_compile_options(surface_${name} PRIVATE -O0)
  add_test(NAME surface.${name} COMMAND surface_${name})
endfunction()

add_surface_program(cpp interface.cpp)
add_surface_program(c interface.c)
target_compile_options(surface_c PRIVATE -pedantic-errors)
add_surface_program(manifest manifest.c)
target_compile_definitions(surface_manifest PRIVATE
  SAMPLE="${PROJECT_SOURCE_DIR}/tests/formats/samples/manifest.bin")

if(MILLPOND_HAS_CUDA)
  include(${PROJECT_SOURCE_DIR}/cmake/adapter_hosts.cmake)
  add_surface_program(cuda cuda_interface.cpp millpond_cccl millpond_nve_interface CUDA::cudart_static)
endif()

include(${PROJECT_SOURCE_DIR}/cmake/executorch.cmake)
if(TARGET millpond_executorch)
  add_surface_program(executorch executorch_interface.cpp millpond_executorch)
endif()

set(check ${CMAKE_CURRENT_SOURCE_DIR}/check_listed.sh)
add_test(NAME surface.listed COMMAND ${check} ${PROJECT_SOURCE_DIR}/include/millpond)
set(faulty ${CMAKE_CURRENT_BINARY_DIR}/faulty)
file(WRITE ${faulty}/new.h
  "MILLPOND_API int millpond_more(void);\nclass BoundStream {\n public:\n  void trim();\n};\n")
add_test(NAME surface.listed.finds_faults COMMAND ${check} ${faulty})
set_tests_properties(surface.listed.finds_faults PROPERTIES
  PASS_REGULAR_EXPRESSION "millpond_more.*BoundStream::trim")

if(TARGET millpond_cli)
  add_test(NAME surface.command COMMAND ${CMAKE_COMMAND} -DMILLPOND=$<TARGET_FILE:millpond_cli>
    -DSOURCE_DIR=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/check_command.cmake)
  set_tests_properties(surface.command PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=-1)
endif()
