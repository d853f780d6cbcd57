add_executable(copy_test engine_test.cpp)
target_link_libraries(copy_test PRIVATE millpond_internal test_support GTest::gtest_main)
target_compile_options(copy_test PRIVATE -O0)
add_test(NAME copy COMMAND copy_test)
