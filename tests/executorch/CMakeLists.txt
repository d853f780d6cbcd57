include(${PROJECT_SOURCE_DIR}/cmake/executorch.cmake)
if(NOT TARGET millpond_executorch)
  add_test(NAME executorch COMMAND ${CMAKE_COMMAND} -E echo
           "Skipped: install the executorch package, or set MILLPOND_EXECUTORCH_DIR")
  set_tests_properties(executorch PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
  return()
endif()

set(programs ${CMAKE_CURRENT_SOURCE_DIR}/programs)

function(add_executorch_objects name)
  add_test_objects(${name} ${ARGN})
  target_link_libraries(${name} PUBLIC millpond_executorch)
endfunction()

function(add_executorch_suite backend objects)
  add_backend_program(executorch_${backend} ${backend} ${objects} backend_main millpond)
  add_backend_test(executorch.${backend} "" executorch_${backend})
  set_tests_properties(executorch.${backend} PROPERTIES WORKING_DIRECTORY ${programs})
endfunction()

add_executorch_objects(executorch_programs programs_test.cpp)
add_executorch_suite(cpu executorch_programs)
set_tests_properties(executorch.cpu PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=-1)

if(MILLPOND_HAS_CUDA)
  add_executorch_objects(executorch_device device_test.cpp)
  add_executorch_suite(fake executorch_device)
endif()
if(MILLPOND_HAS_KERNELS)
  add_executorch_suite(gpu executorch_device)
endif()

if(TARGET example_executorch)
  add_test(NAME example.executorch COMMAND example_executorch ${programs}/decoder.pte)
endif()
