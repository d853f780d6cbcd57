add_executable(pool_test address_directory_test.cpp bookkeeping_test.cpp free_list_test.cpp
  generated_test.cpp host_ahead_test.cpp private_arena_test.cpp sharing_test.cpp exports_test.cpp survivors_test.cpp
  random_oracle_test.cpp tight_spots_test.cpp workload_test.cpp
  ${PROJECT_SOURCE_DIR}/bench/generated_workload.cpp)
target_include_directories(pool_test PRIVATE ${PROJECT_SOURCE_DIR}/bench)
target_link_libraries(pool_test PRIVATE
  millpond_formats millpond_internal test_support GTest::gtest_main)
target_compile_definitions(pool_test PRIVATE TRACES="${PROJECT_SOURCE_DIR}/traces")
add_test(NAME pool COMMAND pool_test)
