if(NOT MILLPOND_HAS_KERNELS)
  return()
endif()

add_executable(example_thrust main.cu)
target_link_libraries(example_thrust PRIVATE millpond::millpond)
