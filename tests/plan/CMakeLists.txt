add_executable(plan_test
  brute_force.cpp check_plan_test.cpp memories_test.cpp optimum_test.cpp planner_test.cpp
  scale_test.cpp)
target_link_libraries(plan_test PRIVATE millpond_internal test_support GTest::gtest_main)
target_compile_definitions(plan_test PRIVATE PLANS="${PROJECT_SOURCE_DIR}/plans")
set_source_files_properties(brute_force.cpp PROPERTIES COMPILE_OPTIONS -O2)
add_test(NAME plan COMMAND plan_test)
