find_package(CLI11 2.1 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)

# The program looks for the peers' modules beside itself.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
include_directories(${CMAKE_CURRENT_SOURCE_DIR})

add_executable(millpond_bench
  cell.cpp conditions.cpp grid.cpp main.cpp millpond_contenders.cpp report.cpp rig.cpp roster.cpp
  suites/batch.cpp suites/buffer.cpp suites/churn.cpp suites/churner.cpp suites/copies.cpp
  suites/file.cpp suites/host_memory.cpp suites/limit.cpp suites/pinned.cpp suites/race.cpp
  suites/scaling.cpp suites/trace_passes.cpp suites/traces.cpp)
target_link_libraries(millpond_bench PRIVATE
  millpond millpond_formats millpond_private CLI11::CLI11 nlohmann_json::nlohmann_json)
# Nothing in these is timed, and optimising their header libraries would take most of the build.
set_source_files_properties(main.cpp report.cpp PROPERTIES COMPILE_OPTIONS -O0)

set(peer_versions "")
if(MILLPOND_HAS_CUDA)
  include(peers/peers.cmake)
endif()
set_source_files_properties(conditions.cpp PROPERTIES COMPILE_DEFINITIONS
  "MILLPOND_BENCH_BUILD=\"Millpond ${PROJECT_VERSION}, $<CONFIG>, ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}${peer_versions}\"")

if(MILLPOND_BUILD_TESTS)
  add_test(NAME bench.smoke COMMAND ${CMAKE_COMMAND}
    -DBENCH=$<TARGET_FILE:millpond_bench> -DTRACE=${PROJECT_SOURCE_DIR}/traces/resnet50_train.csv
    -P ${CMAKE_CURRENT_SOURCE_DIR}/smoke_test.cmake)
endif()
