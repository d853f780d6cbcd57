add_executable(formats_test csv_reader_test.cpp trace_test.cpp)
target_link_libraries(formats_test PRIVATE millpond_formats GTest::gtest_main)
target_compile_definitions(formats_test PRIVATE TRACES="${PROJECT_SOURCE_DIR}/traces")
add_test(NAME formats COMMAND formats_test)
