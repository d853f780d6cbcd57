# A sanitized library cannot be linked into a plain program.
if(MILLPOND_SANITIZE)
  return()
endif()

# Never built here: it tells clang-tidy how to read the outside programs.
add_library(consumers OBJECT EXCLUDE_FROM_ALL consumer/main.cpp consumer_c/main.c)
target_link_libraries(consumers PRIVATE millpond::millpond)

get_target_property(kind millpond TYPE)
cmake_path(GET CMAKE_COMMAND PARENT_PATH cmake_bin)
set(environment
  SOURCE=${PROJECT_SOURCE_DIR} BUILD=${PROJECT_BINARY_DIR} KIND=${kind} VERSION=${PROJECT_VERSION}
  LIBDIR=${CMAKE_INSTALL_LIBDIR} HAS_COMMAND=$<TARGET_EXISTS:millpond_cli>
  HAS_CUDA=$<BOOL:${MILLPOND_HAS_CUDA}> HAS_PRELOAD=$<TARGET_EXISTS:millpond_preload>
  CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER} CMAKE_GENERATOR=${CMAKE_GENERATOR})

function(add_package_test name)
  add_test(NAME package.${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh ${ARGN})
  set_tests_properties(package.${name} PROPERTIES
    ENVIRONMENT "${environment}" ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${cmake_bin}
    SKIP_RETURN_CODE 77)
endfunction()

if(BUILD_SHARED_LIBS)
  add_package_test(exports $<TARGET_FILE:millpond>)
endif()

if(MILLPOND_INSTALL AND PROJECT_IS_TOP_LEVEL)
  foreach(name tarball pkg_config deb)
    add_package_test(${name})
    # Each install writes its manifest into the build tree.
    set_tests_properties(package.${name} PROPERTIES RESOURCE_LOCK install)
  endforeach()
endif()

add_package_test(fetch_headers)
add_package_test(fetch_content)
# It compiles the library again, so it should not be the last to start.
set_tests_properties(package.fetch_content PROPERTIES COST 100)
