add_executable(example_c main.c)
target_link_libraries(example_c PRIVATE millpond::millpond)
