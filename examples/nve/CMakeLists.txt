if(NOT MILLPOND_HAS_CUDA)
  return()
endif()
include(${PROJECT_SOURCE_DIR}/cmake/adapter_hosts.cmake)

# Millpond without its demand for C++20, as which some of NVE's headers do not compile.
add_library(millpond_cxx17 INTERFACE)
target_link_libraries(millpond_cxx17 INTERFACE $<LINK_ONLY:millpond::millpond>)
target_include_directories(millpond_cxx17 INTERFACE
  $<TARGET_PROPERTY:millpond::millpond,INTERFACE_INCLUDE_DIRECTORIES>)

# In a project that has NVE, its own include folder takes the place of millpond_nve_interface.
add_executable(example_nve main.cpp)
set_target_properties(example_nve PROPERTIES CXX_STANDARD 17)
target_link_libraries(example_nve PRIVATE millpond_cxx17 millpond_nve_interface CUDA::cudart_static)
