# millpond_fetch_headers(<name> <url> <sha256>) makes the target <name>::<name> from the folder
# include/ of an archive. If that cannot be downloaded, it says so and makes none.

include_guard(GLOBAL)

function(millpond_fetch_headers name url sha256)
  include(FetchContent)
  if(POLICY CMP0135)
    cmake_policy(SET CMP0135 NEW)
  endif()
  string(TOUPPER ${name} upper)
  cmake_path(GET url FILENAME file)
  set(archive ${FETCHCONTENT_BASE_DIR}/${name}-${file})

  # FetchContent's own download would end the build of everything else if it failed.
  if(NOT FETCHCONTENT_SOURCE_DIR_${upper} AND NOT EXISTS ${archive})
    if(FETCHCONTENT_FULLY_DISCONNECTED)
      return()
    endif()
    message(STATUS "Millpond: ${name} is not installed, so it is fetched from ${url}")
    file(DOWNLOAD ${url} ${archive}.part STATUS status INACTIVITY_TIMEOUT 15 TIMEOUT 60 TLS_VERIFY ON)
    list(GET status 0 code)
    list(GET status 1 cause)
    if(code EQUAL 0)
      file(SHA256 ${archive}.part found)
      set(cause "its checksum is not the pinned one")
    endif()
    if(NOT code EQUAL 0 OR NOT found STREQUAL sha256)
      file(REMOVE ${archive}.part)
      message(STATUS "Millpond: ${name} could not be fetched: ${cause}")
      return()
    endif()
    file(RENAME ${archive}.part ${archive})
  endif()

  # That folder has no CMakeLists.txt, which keeps the project's options and install rules out.
  FetchContent_Declare(${name} URL ${archive} URL_HASH SHA256=${sha256} SOURCE_SUBDIR include)
  FetchContent_MakeAvailable(${name})
  FetchContent_GetProperties(${name} SOURCE_DIR source)
  add_library(${name}::${name} INTERFACE IMPORTED)
  target_include_directories(${name}::${name} INTERFACE ${source}/include)
endfunction()
