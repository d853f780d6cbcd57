if(NOT MILLPOND_HAS_CUDA)
  return()
endif()
include(${PROJECT_SOURCE_DIR}/cmake/adapter_hosts.cmake)

# In a project that has NVE, its own include folder takes the place of millpond_nve_interface.
add_executable(example_nve main.cpp)
target_link_libraries(example_nve PRIVATE
  millpond::millpond millpond_nve_interface CUDA::cudart_static)
