# What `cpack` makes: a tarball, and a .deb where Debian's tools are at hand.

set(CPACK_GENERATOR TGZ)
# Without these CPack would leave the dependencies out of the .deb, or fail.
find_program(MILLPOND_DPKG_SHLIBDEPS dpkg-shlibdeps)
find_program(MILLPOND_FILE file)
mark_as_advanced(MILLPOND_DPKG_SHLIBDEPS MILLPOND_FILE)
if(MILLPOND_DPKG_SHLIBDEPS AND MILLPOND_FILE)
  list(APPEND CPACK_GENERATOR DEB)
endif()

# The two kinds install the same headers and package files.
if(BUILD_SHARED_LIBS)
  set(CPACK_PACKAGE_NAME millpond)
  set(CPACK_DEBIAN_PACKAGE_CONFLICTS millpond-static)
  # Also gives the package the scripts that run ldconfig.
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
else()
  set(CPACK_PACKAGE_NAME millpond-static)
  set(CPACK_DEBIAN_PACKAGE_CONFLICTS millpond)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "g++ | libstdc++-dev")
endif()

set(CPACK_PACKAGE_VENDOR Millpond)
set(CPACK_PACKAGE_CONTACT "The Millpond developers" CACHE STRING "The maintainer of the .deb")
set(CPACK_PACKAGE_DESCRIPTION
    "A stream-ordered memory pool, copies at link speed and a memory planner, for\nCUDA devices and the CPU, with interfaces in C and C++.")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_PACKAGE_FILE_NAME ${CPACK_PACKAGE_NAME}-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_IGNORE_FILES /\\.git/ /__pycache__/ "^${PROJECT_SOURCE_DIR}/build")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

include(CPack)
