option(MILLPOND_BUILD_FUZZER "Build millpond_fuzz, which needs Clang" OFF)

add_library(model OBJECT
  failing_heap.cpp interpreter.cpp library_calls.cpp program.cpp program_graphs.cpp
  program_memory.cpp program_streams.cpp program_work.cpp setting.cpp)
target_link_libraries(model PUBLIC fake_cuda millpond_private)

# Its operator new must not be inlined into its callers.
set_source_files_properties(failing_heap.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(model_test device_test.cpp fault_test.cpp random_test.cpp
  serving_fault_test.cpp workloads.cpp)
target_link_libraries(model_test PRIVATE model millpond_internal GTest::gtest_main)
foreach(suite RandomPrograms OracleCatches StickyError SeveralDevices)
  add_test(NAME model.${suite} COMMAND model_test --gtest_filter=${suite}.*)
endforeach()

# The sweeps fork thousands of times and start no thread. They are the longest tests under ASan, so
# they start first, in parts that run side by side.
function(add_sweep name filter)
  if(NOT MILLPOND_SANITIZE MATCHES thread)
    add_test(NAME model.${name} COMMAND model_test --gtest_filter=${filter})
    set_tests_properties(model.${name} PROPERTIES COST 50 TIMEOUT 600)
  endif()
endfunction()
add_sweep(DriverFaults DriverFaults.OnVirtualMemory)
add_sweep(DriverFaults.other_modes DriverFaults.*-DriverFaults.OnVirtualMemory)
add_sweep(HostFaults HostFaults.*)
add_sweep(ServingFaults ServingFaults.*)

if(MILLPOND_BUILD_FUZZER)
  if(NOT CMAKE_CXX_COMPILER_ID MATCHES Clang)
    message(FATAL_ERROR "MILLPOND_BUILD_FUZZER needs Clang: set CMAKE_CXX_COMPILER to clang++")
  endif()
  # Its own copy of the library, so that nothing else in the build needs libFuzzer's hooks.
  get_target_property(sources millpond_objects SOURCES)
  add_library(fuzzed_objects OBJECT ${sources})
  millpond_unite_by_layer(fuzzed_objects)
  target_link_libraries(fuzzed_objects PUBLIC millpond_private)
  target_compile_options(fuzzed_objects PRIVATE -fsanitize=fuzzer-no-link)
  set_target_properties(fuzzed_objects PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

  add_executable(millpond_fuzz fuzzer.cpp)
  target_link_libraries(millpond_fuzz PRIVATE model fuzzed_objects)
  target_link_options(millpond_fuzz PRIVATE -fsanitize=fuzzer)
  add_test(NAME model.fuzz COMMAND millpond_fuzz -seed=1 -runs=400 -max_len=1000 -len_control=0)
endif()
