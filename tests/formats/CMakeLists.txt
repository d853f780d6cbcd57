add_executable(formats_test csv_reader_test.cpp problem_test.cpp samples_test.cpp trace_test.cpp)
target_link_libraries(formats_test PRIVATE millpond_formats GTest::gtest_main)
target_compile_definitions(formats_test PRIVATE TRACES="${PROJECT_SOURCE_DIR}/traces"
  SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/samples")
add_test(NAME formats COMMAND formats_test)

if(MILLPOND_BUILD_FUZZER)
  # Its own copy of the readers, so that nothing else in the build needs libFuzzer's hooks.
  get_target_property(readers millpond_formats SOURCES)
  list(TRANSFORM readers PREPEND ${PROJECT_SOURCE_DIR}/src/formats/)
  add_library(fuzzed_formats OBJECT ${readers})
  target_link_libraries(fuzzed_formats PUBLIC millpond_private)
  target_compile_options(fuzzed_formats PRIVATE -fsanitize=fuzzer-no-link)
  set_target_properties(fuzzed_formats PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

  add_executable(formats_fuzz fuzzer.cpp)
  target_link_libraries(formats_fuzz PRIVATE fuzzed_formats)
  target_link_options(formats_fuzz PRIVATE -fsanitize=fuzzer)
  set(seeds ${CMAKE_CURRENT_SOURCE_DIR}/seeds)
  set(samples ${CMAKE_CURRENT_SOURCE_DIR}/samples/recorded.csv,${CMAKE_CURRENT_SOURCE_DIR}/samples/rmm_log.csv)
  string(APPEND samples ,${CMAKE_CURRENT_SOURCE_DIR}/samples/stacks.csv)
  add_test(NAME formats.fuzz COMMAND formats_fuzz -seed=1 -runs=5000 -max_len=600
    -seed_inputs=${seeds}/problem.csv,${seeds}/saved.csv,${seeds}/trace.csv,${samples})
endif()
