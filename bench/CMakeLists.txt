if(NOT TARGET CLI11::CLI11 OR NOT TARGET nlohmann_json::nlohmann_json)
  message(FATAL_ERROR "The benchmark needs CLI11 and nlohmann/json")
endif()

# The program looks for the peers' modules beside itself.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
include_directories(${CMAKE_CURRENT_SOURCE_DIR})

set(trace_suites
  suites/baseline.cpp suites/generated.cpp suites/limit.cpp suites/new_sizes.cpp
  suites/paired_replay.cpp suites/scaled_trace.cpp suites/tensors.cpp suites/trace_passes.cpp
  suites/traces.cpp)
set(pair_suites suites/baseline_churn.cpp suites/streams.cpp suites/tags.cpp)
add_executable(millpond_bench
  cell.cpp conditions.cpp grid.cpp library_copy.cpp main.cpp millpond_contenders.cpp report.cpp
  generated_workload.cpp rig.cpp roster.cpp
  suites/adapters.cpp suites/batch.cpp suites/buffer.cpp suites/churn.cpp suites/churner.cpp
  suites/copies.cpp suites/file.cpp suites/host_memory.cpp suites/pinned.cpp
  suites/race.cpp suites/recording.cpp suites/scaling.cpp suites/servers.cpp suites/sharing.cpp
  suites/sort.cpp ${pair_suites} ${trace_suites})
target_link_libraries(millpond_bench PRIVATE
  millpond millpond_formats millpond_private CLI11::CLI11 nlohmann_json::nlohmann_json)
# Nothing in these is timed, and optimising their header libraries would take most of the build.
set_source_files_properties(main.cpp report.cpp PROPERTIES COMPILE_OPTIONS -O0)
# To save build time. No allocator is called directly from these, so no timed loop changes.
set_target_properties(millpond_bench PROPERTIES UNITY_BUILD_MODE GROUP)
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set_target_properties(millpond_bench PROPERTIES UNITY_BUILD ON)
endif()
set_source_files_properties(${trace_suites} PROPERTIES UNITY_GROUP traces)
set_source_files_properties(${pair_suites} PROPERTIES UNITY_GROUP pairs)
set_source_files_properties(cell.cpp grid.cpp rig.cpp roster.cpp PROPERTIES UNITY_GROUP harness)

# add_peer(<name> [SOURCES <file>...] [HEADERS <folder>...] [LIBRARIES <library>...]) builds a
# module, by default from peers/<name>.*.
function(add_peer name)
  cmake_parse_arguments(PARSE_ARGV 1 peer "" "" "SOURCES;HEADERS;LIBRARIES")
  set(target millpond_bench_${name})
  if(NOT peer_SOURCES)
    file(GLOB peer_SOURCES peers/${name}.cpp peers/${name}.cu)
  endif()
  add_library(${target} MODULE ${peer_SOURCES})
  set_target_properties(${target} PROPERTIES PREFIX "")
  target_include_directories(${target} SYSTEM BEFORE PRIVATE ${peer_HEADERS})
  target_link_libraries(${target} PRIVATE ${peer_LIBRARIES} millpond_private)
  add_dependencies(millpond_bench ${target})
endfunction()

set(peer_versions "")
if(MILLPOND_HAS_CUDA)
  include(peers/peers.cmake)
  target_sources(millpond_bench PRIVATE suites/cuda_adapters.cpp)
  target_link_libraries(millpond_bench PRIVATE millpond_cccl millpond_nve_interface)
endif()
if(MILLPOND_HAS_KERNELS)
  add_peer(thrust LIBRARIES millpond)
endif()
include(${PROJECT_SOURCE_DIR}/cmake/executorch.cmake)
if(TARGET millpond_executorch)
  add_peer(executorch_adapter LIBRARIES millpond millpond_executorch)
endif()
set_source_files_properties(conditions.cpp PROPERTIES COMPILE_DEFINITIONS
  "MILLPOND_BENCH_BUILD=\"Millpond ${PROJECT_VERSION}, $<CONFIG>, ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}${peer_versions}\"")

if(MILLPOND_BUILD_TESTS)
  add_test(NAME bench.smoke COMMAND ${CMAKE_COMMAND}
    -DBENCH=$<TARGET_FILE:millpond_bench> -DTRACE=${PROJECT_SOURCE_DIR}/traces/resnet50_train.csv
    -P ${CMAKE_CURRENT_SOURCE_DIR}/tests/smoke.cmake)
  if(MILLPOND_HAS_CUDA)
    add_test(NAME bench.adapters.fake
             COMMAND millpond_bench --device cuda --suites adapters --duration 0.001)
    add_test(NAME bench.servers.fake
             COMMAND millpond_bench --device cuda --suites servers --shrink 256)
    add_test(NAME bench.tags_and_streams.fake COMMAND ${CMAKE_COMMAND}
      -DBENCH=$<TARGET_FILE:millpond_bench> -Ddevice=cuda
      -P ${CMAKE_CURRENT_SOURCE_DIR}/tests/tags_and_streams.cmake)
    set_tests_properties(bench.adapters.fake bench.servers.fake bench.tags_and_streams.fake
      PROPERTIES ENVIRONMENT_MODIFICATION
      LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:fake_cuda>)
  endif()
  # The sanitizers cannot load a library with deep binding.
  if(BUILD_SHARED_LIBS AND NOT MILLPOND_SANITIZE)
    set(baseline_test ${CMAKE_COMMAND} -DBENCH=$<TARGET_FILE:millpond_bench>
      -DLIBRARY=$<TARGET_FILE:millpond>)
    set(script ${CMAKE_CURRENT_SOURCE_DIR}/tests/baseline.cmake)
    add_test(NAME bench.baseline.cpu COMMAND ${baseline_test} -Ddevice=cpu -P ${script})
    if(MILLPOND_HAS_CUDA)
      add_test(NAME bench.baseline.fake COMMAND ${baseline_test} -Ddevice=cuda -P ${script})
      set_tests_properties(bench.baseline.fake PROPERTIES ENVIRONMENT_MODIFICATION
        LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:fake_cuda>)
    endif()
  endif()
  if(TARGET millpond_bench_torch)
    add_library(bench_runtime_on_fake MODULE
      tests/runtime_on_fake.cpp ${PROJECT_SOURCE_DIR}/tests/pytorch/runtime_on_fake.cpp)
    target_link_libraries(bench_runtime_on_fake PRIVATE fake_cuda)
    set_target_properties(bench_runtime_on_fake PROPERTIES UNITY_BUILD OFF)
    add_test(NAME bench.torch.fake COMMAND ${CMAKE_COMMAND}
      -DBENCH=$<TARGET_FILE:millpond_bench> -DRUNTIME=$<TARGET_FILE:bench_runtime_on_fake>
      -DSHARED=${BUILD_SHARED_LIBS} -P ${CMAKE_CURRENT_SOURCE_DIR}/tests/torch.cmake)
  endif()
endif()
