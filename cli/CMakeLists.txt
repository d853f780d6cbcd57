# What replay does, apart from its arguments and output, so that tests can link it.
add_library(millpond_replay STATIC EXCLUDE_FROM_ALL
  replay/block_marks.cpp replay/replayer.cpp replay/stream_set.cpp
  ${PROJECT_SOURCE_DIR}/src/core/sizes.cpp)
target_include_directories(millpond_replay PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(millpond_replay PUBLIC millpond_formats millpond PRIVATE millpond_private)
if(MILLPOND_HAS_CUDA)
  target_sources(millpond_replay PRIVATE replay/cuda_stream_set.cpp)
endif()

find_package(CLI11 2.1 QUIET)
find_package(nlohmann_json 3.9 QUIET)
if(NOT CLI11_FOUND OR NOT nlohmann_json_FOUND)
  message(WARNING
    "The millpond command will not be built, as it needs CLI11 and nlohmann/json. On Debian or "
    "Ubuntu: apt-get install libcli11-dev nlohmann-json3-dev, then configure again. For the "
    "library alone, pass -DMILLPOND_BUILD_CLI=OFF.")
  return()
endif()

add_executable(millpond_cli
  check.cpp device_name.cpp info.cpp main.cpp plan.cpp replay.cpp
  plan/load.cpp plan/output_file.cpp plan/watcher.cpp)
target_link_libraries(millpond_cli PRIVATE millpond_replay CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(millpond_cli PRIVATE MILLPOND_VERSION="${PROJECT_VERSION}")
# Nothing here is hot, and optimising the two header libraries would take most of the build.
target_compile_options(millpond_cli PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Og>)
set_target_properties(millpond_cli PROPERTIES
  OUTPUT_NAME millpond RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
