# What replay does, apart from its arguments and output, so that tests can link it.
add_library(millpond_replay STATIC EXCLUDE_FROM_ALL
  replay/block_marks.cpp replay/replayer.cpp replay/stream_set.cpp)
target_include_directories(millpond_replay PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(millpond_replay PUBLIC millpond_formats millpond PRIVATE millpond_private)
if(MILLPOND_HAS_CUDA)
  target_sources(millpond_replay PRIVATE replay/cuda_stream_set.cpp)
endif()

if(NOT TARGET CLI11::CLI11 OR NOT TARGET nlohmann_json::nlohmann_json)
  message(WARNING
    "The millpond command will not be built, as it needs CLI11 and nlohmann/json. On Debian or "
    "Ubuntu: apt-get install libcli11-dev nlohmann-json3-dev, then configure again. For the "
    "library alone, pass -DMILLPOND_BUILD_CLI=OFF.")
  return()
endif()

# Each script comes after those that it imports.
set(page_scripts text.js dom.js data.js stacks.js axes.js colours.js scene.js plot.js usage.js
  raster.js map.js tip.js controls.js figures.js tables.js sources.js main.js)
list(JOIN page_scripts "," script_list)
list(TRANSFORM page_scripts PREPEND report/page/)
set(page_text ${CMAKE_CURRENT_BINARY_DIR}/page_text.h)
set(embed ${CMAKE_COMMAND} -DSCRIPTS=${script_list} -DOUTPUT=${page_text}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/report/embed.cmake)
add_custom_command(OUTPUT ${page_text} COMMAND ${embed} VERBATIM
  DEPENDS report/embed.cmake report/page/page.html report/page/style.css ${page_scripts})
if(NOT EXISTS ${page_text})
  execute_process(COMMAND ${embed} COMMAND_ERROR_IS_FATAL ANY)  # Linters run before any build.
endif()

add_executable(millpond_cli
  check.cpp info.cpp input.cpp main.cpp plan.cpp replay.cpp report.cpp run.cpp snapshot.cpp
  replay/doubts.cpp run/launch.cpp run/program.cpp
  plan/load.cpp plan/output_file.cpp plan/take_plan.cpp plan/watcher.cpp
  report/address_map.cpp report/blame.cpp report/covered_bytes.cpp report/debug_info.cpp
  report/findings.cpp report/growth.cpp report/page.cpp report/plan_report.cpp report/sources.cpp
  report/trace_report.cpp ${page_text})
target_include_directories(millpond_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(millpond_cli PRIVATE millpond_replay CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(millpond_cli PRIVATE MILLPOND_VERSION="${PROJECT_VERSION}")

# From the command to its other parts: as installed, in the build tree, and in the Python package.
include(GNUInstallDirs)
file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH to_data ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATAROOTDIR})
target_compile_definitions(millpond_cli PRIVATE
  MILLPOND_LIBRARY_FOLDERS="${to_libraries}:../src:../lib" MILLPOND_DATA_FOLDERS="${to_data}:../share:../..")
foreach(name sitecustomize.py _millpond_imports.py)
  configure_file(${PROJECT_SOURCE_DIR}/python/millpond/_startup/${name}
                 ${PROJECT_BINARY_DIR}/share/millpond/_startup/${name} COPYONLY)
endforeach()
if(TARGET millpond_preload)
  add_dependencies(millpond_cli millpond_preload)
endif()

# Nothing here is hot, and optimising the two header libraries would take most of the build.
target_compile_options(millpond_cli PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Og>)
set_target_properties(millpond_cli PROPERTIES
  OUTPUT_NAME millpond RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
