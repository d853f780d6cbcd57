add_executable(example_pmr main.cpp)
target_link_libraries(example_pmr PRIVATE millpond::millpond)
