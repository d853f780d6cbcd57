# Written in C, as the interface's users are.
add_executable(c_api_test check.c main.c memory_test.c plan_test.c serving_test.c)
target_link_libraries(c_api_test PRIVATE millpond::millpond)
if(MILLPOND_SANITIZE)
  # Only the C++ compiler links the sanitizers' runtime for C++.
  set_target_properties(c_api_test PROPERTIES LINKER_LANGUAGE CXX)
endif()
target_compile_definitions(c_api_test PRIVATE THIS_FILE="${CMAKE_CURRENT_SOURCE_DIR}/memory_test.c")
add_test(NAME c_api.cpu COMMAND c_api_test cpu)
set_tests_properties(c_api.cpu PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=-1)

if(TARGET example_c)
  add_test(NAME example.c.cpu COMMAND example_c)
  set_tests_properties(example.c.cpu PROPERTIES
    ENVIRONMENT CUDA_VISIBLE_DEVICES=-1 FAIL_REGULAR_EXPRESSION "on the GPU")
endif()

if(NOT MILLPOND_HAS_CUDA)
  return()
endif()

add_dependencies(c_api_test fake_cuda)
add_test(NAME c_api.fake COMMAND c_api_test cuda)
set_tests_properties(c_api.fake PROPERTIES
  ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:fake_cuda>)

add_executable(c_api_streams_test streams_test.cpp per_thread.c)
target_link_libraries(c_api_streams_test PRIVATE millpond::millpond fake_cuda GTest::gtest_main)
add_test(NAME c_api.streams COMMAND c_api_streams_test)

add_test(NAME c_api.gpu COMMAND if_gpu $<TARGET_FILE:c_api_test> cuda)
set_tests_properties(c_api.gpu PROPERTIES LABELS gpu SKIP_RETURN_CODE 77)
if(TARGET example_c)
  add_test(NAME example.c.gpu COMMAND if_gpu $<TARGET_FILE:example_c>)
  set_tests_properties(example.c.gpu PROPERTIES
    LABELS gpu SKIP_RETURN_CODE 77 FAIL_REGULAR_EXPRESSION "on the CPU")
endif()
