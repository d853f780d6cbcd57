if(TARGET millpond_replay)
  add_executable(block_marks_test block_marks_test.cpp)
  target_link_libraries(block_marks_test PRIVATE millpond_replay GTest::gtest_main)
  add_test(NAME cli.block_marks COMMAND block_marks_test)
endif()

if(NOT TARGET millpond_cli)
  return()
endif()

add_executable(command_test command_test.cpp inputs_test.cpp plan_command_test.cpp
  run_command.cpp run_scripts_test.cpp run_test.cpp)
target_link_libraries(command_test PRIVATE nlohmann_json::nlohmann_json GTest::gtest_main)
string(COMPARE NOTEQUAL "${MILLPOND_SANITIZE}" "" is_sanitized)
target_compile_definitions(command_test PRIVATE
  COMMAND_PATH="$<TARGET_FILE:millpond_cli>" TRACES="${PROJECT_SOURCE_DIR}/traces"
  PLANS="${PROJECT_SOURCE_DIR}/plans" IS_SANITIZED=$<BOOL:${is_sanitized}>
  HAS_PRELOAD=$<TARGET_EXISTS:millpond_preload>)
add_dependencies(command_test millpond_cli)

# The command inherits the environment, which decides what driver and devices it finds.
add_test(NAME cli.cpu COMMAND command_test --gtest_filter=-OnFakeDriver.*)
set_tests_properties(cli.cpu PROPERTIES ENVIRONMENT "TEST_DEVICE=cpu;CUDA_VISIBLE_DEVICES=-1")

if(MILLPOND_HAS_CUDA)
  add_dependencies(command_test fake_cuda)
  add_test(NAME cli.fake COMMAND command_test --gtest_filter=On*)
  set_tests_properties(cli.fake PROPERTIES
    ENVIRONMENT TEST_DEVICE=cuda:0
    ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:fake_cuda>)

  add_test(NAME cli.gpu COMMAND if_gpu $<TARGET_FILE:command_test> --gtest_filter=OnDevice.*)
  set_tests_properties(cli.gpu PROPERTIES
    ENVIRONMENT TEST_DEVICE=cuda:0 LABELS gpu SKIP_RETURN_CODE 77)
endif()
