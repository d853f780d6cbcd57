# A sanitized library cannot be linked into a plain program.
if(MILLPOND_INSTALL AND NOT MILLPOND_SANITIZE)
  add_test(NAME package.find_package_after_moving_the_prefix
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/use_installed.sh ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR}
                   $<$<TARGET_EXISTS:millpond_cli>:${CMAKE_INSTALL_BINDIR}/millpond>)
  set_tests_properties(package.find_package_after_moving_the_prefix PROPERTIES
    ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};CMAKE_GENERATOR=${CMAKE_GENERATOR}")
endif()
