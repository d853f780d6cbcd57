# Installs the library, its headers, the command and a CMake package. Every path is relative to the
# prefix, so the installed tree can be moved.

include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/millpond)
install(TARGETS millpond EXPORT millpond-targets)
install(EXPORT millpond-targets NAMESPACE millpond:: DESTINATION ${package_dir})
write_basic_package_version_file(millpond-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/millpond-config.cmake ${PROJECT_BINARY_DIR}/millpond-config-version.cmake
        DESTINATION ${package_dir})

set(headers_left_out "")
if(NOT MILLPOND_HAS_CUDA)
  set(headers_left_out PATTERN cuda.h EXCLUDE)
endif()
install(DIRECTORY include/millpond TYPE INCLUDE ${headers_left_out})
install(FILES LICENSE TYPE DOC)

if(TARGET millpond_cli)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET millpond_cli APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
  install(TARGETS millpond_cli)
endif()
