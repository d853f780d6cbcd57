cmake_minimum_required(VERSION 3.22)
project(parent VERSION 1.0 LANGUAGES C CXX)

# Settings of the parent's that Millpond must survive.
set(CMAKE_CXX_STANDARD 14)
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions>)
add_compile_definitions(CUDA_API_PER_THREAD_DEFAULT_STREAM)

get_cmake_property(before VARIABLES)
foreach(name IN LISTS before)
  set(before_${name} "${${name}}")
endforeach()

include(FetchContent)
FetchContent_Declare(millpond GIT_REPOSITORY ${MILLPOND_URL} GIT_TAG main)
FetchContent_MakeAvailable(millpond)

get_cmake_property(settings VARIABLES)
list(FILTER settings INCLUDE REGEX "^(BUILD_|CMAKE_|CPACK_)")
# What CMake's own modules leave behind.
list(FILTER settings EXCLUDE REGEX "^CMAKE_(HAVE_|MATCH_)")
foreach(name IN LISTS settings)
  if(NOT "${${name}}" STREQUAL "${before_${name}}")
    message(SEND_ERROR "Millpond changed ${name} to ${${name}}")
  endif()
endforeach()

get_property(packages GLOBAL PROPERTY PACKAGES_FOUND)
get_property(absent_packages GLOBAL PROPERTY PACKAGES_NOT_FOUND)
list(APPEND packages ${absent_packages})
list(REMOVE_ITEM packages CUDAToolkit Git Threads)
if(packages)
  message(SEND_ERROR "Millpond looked for ${packages}")
endif()

get_property(folders DIRECTORY ${millpond_SOURCE_DIR} PROPERTY SUBDIRECTORIES)
if(NOT folders STREQUAL "${millpond_SOURCE_DIR}/src")
  message(SEND_ERROR "Millpond builds more than its library: ${folders}")
endif()

foreach(property COMPILE_DEFINITIONS COMPILE_OPTIONS LINK_OPTIONS)
  get_target_property(flags millpond::millpond INTERFACE_${property})
  if(flags)
    message(SEND_ERROR "Millpond gives its users ${flags}")
  endif()
endforeach()

add_executable(consumer ../consumer/main.cpp)
add_executable(consumer_c ../consumer_c/main.c)
foreach(program consumer consumer_c)
  target_link_libraries(${program} PRIVATE millpond::millpond)
endforeach()
